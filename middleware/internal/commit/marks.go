package commit

import (
	"sync"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// marks has the offset to commit for each partition that is claimed now.
type marks struct {
	mu      sync.Mutex
	claimed map[kafkaconn.Partition]*mark
	changed chan struct{} // It is closed and replaced when a mark is committed or released.
}

// mark is one claim's offset. It needs a commit while committed is below version.
type mark struct {
	offset    kafkaconn.OffsetAndMetadata
	version   uint64 // It counts the changes.
	committed uint64 // It is the latest version that Kafka has taken.
	claim     sarama.ConsumerGroupClaim
}

// versions names what each of some marks said at one time.
type versions map[kafkaconn.Partition]version

type version struct {
	mark   *mark // A partition that is claimed again has another mark.
	number uint64
}

// direction is the way in which a call may move an offset. A call that asks for the other way does nothing.
type direction int

const (
	raise direction = iota // MarkOffset only raises.
	lower                  // ResetOffset lowers, or has the same offset sent again.
)

func newMarks() *marks {
	return &marks{claimed: map[kafkaconn.Partition]*mark{}, changed: make(chan struct{})}
}

// claim begins a mark at the claim's first offset, which needs no commit.
func (m *marks) claim(p kafkaconn.Partition, claim sarama.ConsumerGroupClaim) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.claimed[p] = &mark{offset: kafkaconn.OffsetAndMetadata{Offset: max(claim.InitialOffset(), kafkaconn.NoCommit)}, claim: claim}
}

// release forgets a claim, and reports whether its last mark was committed.
func (m *marks) release(p kafkaconn.Partition) (committed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.claimed[p]
	delete(m.claimed, p)
	m.announce()
	return last.committed == last.version
}

// move changes a mark as sarama would. It returns how many offsets lie between the mark and the partition's end.
func (m *marks) move(p kafkaconn.Partition, to kafkaconn.OffsetAndMetadata, allowed direction) (backlog int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	mark := m.claimed[p]
	if mark == nil {
		return 0
	}
	asked := lower
	if to.Offset > mark.offset.Offset {
		asked = raise
	}
	if asked == allowed {
		mark.offset = to
		mark.version++
	}
	return mark.claim.HighWaterMarkOffset() - mark.offset.Offset
}

// repeat makes a partition's mark, if it has one, need a commit again.
func (m *marks) repeat(p kafkaconn.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mark := m.claimed[p]; mark != nil && mark.version > 0 {
		mark.version++
	}
}

// pending returns the commit that is needed now. The member is read under the lock:
// a generation in which a partition is another's begins only after its release.
func (m *marks) pending(member sarama.ConsumerGroupSession) (kafkaconn.Commit, versions) {
	m.mu.Lock()
	defer m.mu.Unlock()
	commit := kafkaconn.Commit{MemberID: member.MemberID(), Generation: member.GenerationID(), Offsets: map[kafkaconn.Partition]kafkaconn.OffsetAndMetadata{}}
	pending := versions{}
	for p, mark := range m.claimed {
		if mark.committed < mark.version {
			commit.Offsets[p] = mark.offset
			pending[p] = version{mark, mark.version}
		}
	}
	return commit, pending
}

// settled returns the offsets that were marked and are believed committed.
func (m *marks) settled() map[kafkaconn.Partition]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	settled := map[kafkaconn.Partition]int64{}
	for p, mark := range m.claimed {
		if mark.version > 0 && mark.committed == mark.version {
			settled[p] = mark.offset.Offset
		}
	}
	return settled
}

// confirm notes which of the versions that were sent Kafka has taken.
func (m *marks) confirm(sent versions, committed []kafkaconn.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range committed {
		sent[p].mark.committed = sent[p].number
	}
	m.announce()
}

// awaiting returns nil once each of these is committed or released, and until then a channel to wait on.
func (m *marks) awaiting(wanted versions) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	for p, v := range wanted {
		if m.claimed[p] == v.mark && v.mark.committed < v.number {
			return m.changed
		}
	}
	return nil
}

// announce wakes those who wait on the channel from awaiting.
func (m *marks) announce() {
	close(m.changed)
	m.changed = make(chan struct{})
}
