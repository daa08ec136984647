package core

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// The ledger finds what a group has skipped on its own topic. This file says which held messages that concerns.

// uncommitted stands for the messages that a chain's earlier stages had not committed when a later one
// skipped. They may have written their output all the same, so they are marked as unproven. Only messages
// that existed by then are concerned, and so the range ends where the partition is next seen to end.
type uncommitted struct {
	from   int64
	skip   ledger.Skip
	seenAt time.Time
}

// skippedRanges returns the ranges of the held topic that the dependency has skipped, or may have: those of the direct
// stage, and those of the chain. It returns an array, since each message that is judged must cost no allocation.
func (d *dependency) skippedRanges() [2]ledger.Ranges {
	if d.direct == nil {
		return [2]ledger.Ranges{d.chainRanges}
	}
	return [2]ledger.Ranges{d.direct.Skipped(), d.chainRanges}
}

// skipped returns the skip that concerns a message, or nil. A skip that is certain comes before one that is unproven.
func (d *dependency) skipped(q reading.Query) (found *ledger.Skip) {
	for _, ranges := range d.skippedRanges() {
		skip := ranges.At(q.Partition, q.Offset)
		if skip != nil && (found == nil || found.Unproven) {
			found = skip
		}
	}
	return found
}

// nextSkipped returns the first offset from the message's on that a skip concerns, or else the greatest there is.
func (d *dependency) nextSkipped(q reading.Query) int64 {
	first := int64(math.MaxInt64)
	for _, ranges := range d.skippedRanges() {
		if next, ok := ranges.Next(q.Partition, q.Offset); ok {
			first = min(first, next)
		}
	}
	return first
}

// passOnSkips gives the skips that a stage's latest reading showed to the chains that have the stage.
func (s *followedStage) passOnSkips(now time.Time) {
	for _, skip := range s.Skips() {
		for _, d := range s.dependents {
			if d.chain != nil {
				d.stageSkipped(skip, now)
			}
		}
	}
}

// stageSkipped marks the messages that were waiting for a chain's stage when it skipped.
func (d *dependency) stageSkipped(skip ledger.Skip, now time.Time) {
	concerned := d.chain.AddSkipped(&d.chainRanges, skip)
	if concerned && d.direct != nil {
		d.doubtUncommitted(skip, now)
	}
}

// doubtUncommitted opens an uncommitted range on each partition of the held topic, and asks for the ends that will close them.
func (d *dependency) doubtUncommitted(skip ledger.Skip, now time.Time) {
	skip.Unproven = true
	if d.uncommitted == nil {
		d.uncommitted = map[int32]uncommitted{}
	}
	for _, p := range d.heldTopic.Partitions() {
		from := max(d.chain.Watermark(p), 0)
		d.uncommitted[p] = uncommitted{from: from, skip: skip, seenAt: now}
		d.direct.WantCheck(p, now)
	}
	d.direct.demand(everyPartition, now)
}

// markUncommitted is called after the chain has advanced. Until a partition's end is read, it marks all that may be released.
func (d *dependency) markUncommitted() {
	for p, u := range d.uncommitted {
		to := d.chain.Watermark(p)
		if d.heldTopic.EndReadAfter(p, u.seenAt) {
			to = d.heldTopic.End(p)
			delete(d.uncommitted, p)
		}
		d.chainRanges.Add(p, ledger.Range{From: u.from, To: to, Skip: u.skip})
	}
}

// StoredRange is a run of a partition's messages that go marked, in the form that outlives the process.
type StoredRange struct {
	Partition int32
	// The range goes from From up to but not including To.
	From, To int64
	// Reason is Skipped or Unproven.
	Reason Reason
	// Group is the group that the mark is for. If it is empty, the mark is for every dependency.
	Group string
}

// MarkedRanges returns the ranges that a partition's messages are marked for, in the order of the dependencies.
func (t *WatchedTopic) MarkedRanges(p int32) (marked []StoredRange) {
	for _, d := range t.dependencies {
		for _, ranges := range d.skippedRanges() {
			for _, r := range ranges[p] {
				found := StoredRange{
					Partition: p,
					From:      r.From,
					To:        r.To,
					Reason:    reasonFor(r.Skip),
					Group:     r.Skip.Stage.Group,
				}
				if !slices.Contains(marked, found) {
					marked = append(marked, found)
				}
			}
		}
	}
	return marked
}

// MarkedPartitions returns the partitions that have marked ranges, in order.
func (t *WatchedTopic) MarkedPartitions() (partitions []int32) {
	for _, d := range t.dependencies {
		for _, ranges := range d.skippedRanges() {
			partitions = slices.AppendSeq(partitions, maps.Keys(ranges))
		}
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

// Restore takes a range that MarkedRanges gave in an earlier process. It drops a range whose group is no
// longer a dependency. It must be called before the first message of the cursors that the range is meant for.
func (t *WatchedTopic) Restore(stored StoredRange, now time.Time) {
	for _, d := range t.dependencies {
		// A group may have several stages. The last is taken, since a range of the first is cut to its commit.
		for _, s := range slices.Backward(d.stages) {
			if stored.Group == "" || stored.Group == s.Stage.Group {
				d.restore(s, stored, now)
				break
			}
		}
	}
}

func (d *dependency) restore(s *followedStage, stored StoredRange, now time.Time) {
	skip := ledger.Skip{
		Stage:     reading.GroupTopic{Topic: d.heldTopic.Name, Group: s.Stage.Group},
		Partition: stored.Partition,
		From:      stored.From,
		To:        stored.To,
		Evidence:  ledger.Stored,
		Unproven:  stored.Reason == Unproven,
	}
	r := ledger.Range{From: stored.From, To: stored.To, Skip: skip}
	if s == d.direct {
		s.Restore(stored.Partition, r, now)
	} else {
		d.chainRanges.Add(stored.Partition, r)
	}
}
