package chain

import (
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// source is where a chain's candidates come from.
type source interface {
	// candidate returns the latest candidate, which is lower than the one before after a fall.
	candidate(now time.Time) []int64
	// judge is Clear if the source has nothing against the message. next is how the stage after it stands.
	judge(q reading.Query, next reading.Verdict, now time.Time) reading.Verdict
	// demand takes a query that needs fresh readings, and reports whether that concerns the source.
	demand(q reading.Query) bool
	// reset drops the candidate.
	reset()
}

// firstCommits is the source for Then: what the first stage has committed on the held topic.
type firstCommits struct {
	commits *ledger.Commits
	latest  []int64
}

func (s *firstCommits) candidate(now time.Time) []int64 {
	var next []int64
	for _, p := range s.commits.Topic.Partitions() {
		offset, ok := s.commits.Believed(p, now)
		if !ok {
			offset = min(at(s.latest, p), s.commits.Ceiling(p))
		}
		if offset == at(s.latest, p) {
			continue
		}
		if next == nil {
			next = slices.Repeat([]int64{reading.None}, len(s.commits.Topic.Partitions()))
			copy(next, s.latest)
		}
		next[p] = offset
	}
	if next != nil {
		s.latest = next
	}
	return s.latest
}

func (s *firstCommits) judge(q reading.Query, _ reading.Verdict, now time.Time) reading.Verdict {
	return s.commits.Passed(q, now)
}

func (s *firstCommits) demand(reading.Query) bool { return false }
func (s *firstCommits) reset()                    { s.latest = nil }

// heldEnds is the source for Origin: how far the held topic goes. A message that
// exists was made from records that exist, so a target taken afterwards covers them.
type heldEnds struct {
	topicEnds

	wantedAt time.Time // Ends read after this are needed.
}

func (s *heldEnds) candidate(time.Time) []int64 { return s.offsets }

func (s *heldEnds) judge(q reading.Query, v reading.Verdict, _ time.Time) reading.Verdict {
	if v.State != reading.Clear {
		return v
	}
	switch {
	case s.topic.Fault() != nil:
		v.Fail(s.topic.Fault())
	case !s.readAt.After(q.NotBefore):
		v.State = reading.Unread
		v.Fail(s.fault)
	case !s.topic.Has(q.Partition):
		v.Fail(s.topic.Lacks(q.Partition))
	}
	return v
}

func (s *heldEnds) reset() { s.forget() }

func (s *heldEnds) demand(q reading.Query) bool {
	s.wantedAt = q.NotBefore
	return true
}

// topicEnds is where all of a topic's partitions end, as a chain last read them: the
// leaders' log ends for a stage, and the high watermarks for the held topic.
type topicEnds struct {
	topic   *ledger.Topic
	offsets []int64
	readAt  time.Time // The request that gave the offsets was begun at this time.
	askedAt time.Time // The latest request, answered or not, was begun at this time.
	fault   *reading.Fault
}

func (e *topicEnds) ask(now time.Time) { e.askedAt = now }
func (e *topicEnds) forget()           { e.offsets = nil }

// record takes an answer, and reports whether it can be used, and whether an end has fallen.
func (e *topicEnds) record(r reading.TargetRead) (usable, fell bool) {
	e.fault = reading.FaultOf(r.Err)
	if e.fault == nil && len(r.Ends) < len(e.topic.Partitions()) {
		// A broker may be slow to learn of a partition. With no topic IDs, that looks like a new and smaller topic.
		err := fmt.Errorf("a broker lists %d partitions of topic %q, which had %d: if it was created again, restart the service",
			len(r.Ends), e.topic.Name, len(e.topic.Partitions()))
		e.fault = reading.FaultOf(err)
	}
	if e.fault != nil {
		return false, false
	}
	fell = !atOrAbove(r.Ends, e.offsets)
	e.offsets = r.Ends
	e.readAt = r.At
	return true, fell
}

// awaited makes v say that the ends are about to be read, or why they can't be.
func (e *topicEnds) awaited(v reading.Verdict, underWay bool) reading.Verdict {
	switch {
	case e.fault != nil:
		v.Fail(e.fault)
	case underWay:
		v.State = reading.Behind
	default:
		v.State = reading.Unread
	}
	return v
}

// atOrAbove reports whether a is at or above b on every partition.
func atOrAbove(a, b []int64) bool {
	for p, offset := range b {
		if at(a, int32(p)) < offset {
			return false
		}
	}
	return true
}

// at returns offsets[p], or None if there is no such partition.
func at(offsets []int64, p int32) int64 {
	if p < 0 || int(p) >= len(offsets) {
		return reading.None
	}
	return offsets[p]
}
