package start

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/commitmeta"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// statement is what the commits of one claim state. All the claim's marks go through it.
type statement struct {
	sess      sarama.ConsumerGroupSession
	partition kafkaconn.Partition
	found     commitmeta.Metadata // It is what was stated as the claim began, and never changes.

	mu       sync.Mutex                // It is held while the session is marked, so that an older offset can't follow a newer one.
	offset   int64                     // It is the offset that the session has.
	theirs   bool                      // The session has that offset with metadata that is not ours.
	claim    sarama.ConsumerGroupClaim // It is nil until a gate is added.
	gates    []Marked                  // There is one for each gate. With no gate, what was found is carried on.
	text     string
	textEnds int64 // A commit of this offset or more has passed a range that the text has.
	ended    bool
	commits  sync.WaitGroup
}

func newStatement(sess sarama.ConsumerGroupSession, p kafkaconn.Partition, from commit) *statement {
	s := &statement{sess: sess, partition: p, found: from.stated, offset: from.offset}
	s.write()
	return s
}

// write makes the text for the present offset. It leaves out the ranges that the offset has passed.
func (s *statement) write() {
	stated := s.found
	stated.Ranges = slices.Clone(s.found.Ranges)
	if len(s.gates) > 0 {
		stated.Ranges = nil
		stated.Originals = nil
	}
	for _, gate := range s.gates {
		stated.Ranges = append(stated.Ranges, gate.Ranges...)
		stated.Originals = append(stated.Originals, gate.Originals...)
	}
	stated.Ranges = slices.DeleteFunc(stated.Ranges, func(r commitmeta.Range) bool { return r.End <= s.offset })
	s.textEnds = math.MaxInt64
	for _, r := range stated.Ranges {
		s.textEnds = min(s.textEnds, r.End)
	}
	// Any copy that is left may have its original in any range. So those ranges last until the partition's end.
	if len(stated.Originals) > 0 && s.claim != nil {
		if end := s.claim.HighWaterMarkOffset(); s.offset < end {
			s.textEnds = min(s.textEnds, end)
		} else {
			stated.Originals = nil
		}
	}
	s.text = stated.String()
}

// mark follows sarama's MarkOffset, which only raises the offset.
func (s *statement) mark(offset int64, theirs string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if offset > s.offset {
		s.offset = offset
		s.theirs = theirs != ""
	}
	if s.offset >= s.textEnds {
		s.write()
	}
	s.sess.MarkOffset(s.partition.Topic, s.partition.Index, offset, cmp.Or(theirs, s.text))
}

// reset follows sarama's ResetOffset, which never raises the offset.
func (s *statement) reset(offset int64, theirs string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if offset <= s.offset {
		s.offset = offset
		s.theirs = theirs != ""
		s.write()
	}
	s.sess.ResetOffset(s.partition.Topic, s.partition.Index, offset, cmp.Or(theirs, s.text))
}

// addGate returns the index of a new gate, which begins with the ranges that were found.
func (s *statement) addGate(claim sarama.ConsumerGroupClaim) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claim = claim
	s.gates = append(s.gates, s.foundMarked())
	return len(s.gates) - 1
}

func (s *statement) foundMarked() Marked {
	return Marked{Ranges: slices.Clone(s.found.Ranges), Originals: slices.Clone(s.found.Originals)}
}

// setMarked has the present offset committed again if its text changes, since no further ack may come.
func (s *statement) setMarked(gate int, marked Marked) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	before := s.text
	s.gates[gate] = marked
	s.write()
	if s.text != before && !s.theirs {
		s.sess.ResetOffset(s.partition.Topic, s.partition.Index, s.offset, s.text)
		s.commits.Go(s.sess.Commit)
	}
}

// end is called when the claim is over. It waits for the commits that setMarked began.
func (s *statement) end() {
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	s.commits.Wait()
}

// Partition is one gate's part in what the commits of a claim state. It is safe for concurrent use.
type Partition struct {
	statement *statement
	gate      int
}

// PartitionOf takes the arguments of a ConsumeClaim that is inside a [Handler]. A gate calls it once for each claim.
func PartitionOf(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) *Partition {
	statement := sessionBehind(sess).statement(claim.Topic(), claim.Partition())
	return &Partition{statement: statement, gate: statement.addGate(claim)}
}

// Marked has the ranges whose messages a gate marks as skipped or unproven.
type Marked struct {
	Ranges    []commitmeta.Range
	Originals []commitmeta.Original
}

// Marked returns what the group's commit stated as the claim began, for all its gates.
func (p *Partition) Marked() Marked { return p.statement.foundMarked() }

// SetMarked replaces this gate's ranges, which at first are those of [Partition.Marked], and keeps the slices. Each range
// is stated until the group's commit has passed it. A change is committed at once, and the caller doesn't wait for that.
func (p *Partition) SetMarked(marked Marked) { p.statement.setMarked(p.gate, marked) }
