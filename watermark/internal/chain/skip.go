package chain

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// AddSkipped adds the messages that were waiting for a stage which has skipped, since nothing tells which
// of them the records came from. It reports whether the skip concerns the chain. Call it before Advance.
func (c *Chain) AddSkipped(ranges *ledger.Ranges, skip ledger.Skip) (concerned bool) {
	if c.catchingUp() {
		return false
	}
	for _, s := range c.stages {
		if s.Stage != skip.Stage {
			continue
		}
		known := s.proofFrom(skip.Partition, skip.From)
		if known.to >= endOfGap(skip) {
			return false // The group had no record to read there.
		}
		if skip.MayBeMarkers && !known.endsAtRecord {
			skip.Unproven = true
		}
		for p := range int32(len(s.input)) {
			ranges.Add(p, ledger.Range{From: max(at(s.output(), p), 0), To: s.input[p], Skip: skip})
		}
		return true
	}
	return false
}

// endOfGap returns the offset below which a skip's group is thought to have missed a record.
// After a loss to retention, the rest of the step is in doubt only if what was deleted had one.
func endOfGap(skip ledger.Skip) int64 {
	if skip.Evidence == ledger.BelowStart {
		return skip.Start
	}
	return skip.To
}

// proofFrom returns the partition's proof if that includes an offset, and otherwise one that proves nothing.
func (s *targetStage) proofFrom(p int32, offset int64) proof {
	if int(p) < len(s.proofs) && s.proofs[p].includes(offset) {
		return s.proofs[p]
	}
	return proof{to: reading.None}
}

// noteWaits tells the ledger on which partitions messages wait for the group, so that it knows a late commit.
func (s *targetStage) noteWaits(messagesWait bool, now time.Time) {
	var needed []int64
	if pending := s.pending(); len(pending) > 0 {
		needed = pending[len(pending)-1].ends
	}
	for _, p := range s.Topic.Partitions() {
		position := s.position(p, now)
		switch {
		case position >= at(needed, p):
			s.EndAwaitOffset(p)
		case messagesWait:
			s.AwaitOffset(p, position, now)
		}
	}
}
