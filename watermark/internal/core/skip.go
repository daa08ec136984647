package core

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// The ledger finds what a group has skipped on its own topic. This file says which messages that concerns.

// uncommitted stands for the messages that a chain's earlier stages had not committed when a later one
// skipped. They may have written their output all the same, so they are marked as unproven. Only messages
// that existed by then are concerned, and so the range ends where the partition is next seen to end.
type uncommitted struct {
	from   int64
	skip   ledger.Skip
	seenAt time.Time
}

// ranges returns all the ranges of the held topic that the dependency has skipped, or may have.
func (d *dependency) ranges() [2]ledger.Ranges {
	if d.first == nil {
		return [2]ledger.Ranges{d.chainRanges}
	}
	return [2]ledger.Ranges{d.first.Skipped(), d.chainRanges}
}

// skipped returns the skip that concerns a message, or nil. A skip that is certain comes before one that is unproven.
func (d *dependency) skipped(q reading.Query) (found *ledger.Skip) {
	for _, ranges := range d.ranges() {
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
	for _, ranges := range d.ranges() {
		if next, ok := ranges.Next(q.Partition, q.Offset); ok {
			first = min(first, next)
		}
	}
	return first
}

// passOnSkips gives the skips that a stage's latest reading showed to the chains that have the stage.
func (s *followedStage) passOnSkips(now time.Time) {
	for _, skip := range s.Skips() {
		for _, d := range s.dependencies {
			if d.chain == nil {
				continue
			}
			concerned := d.chain.AddSkipped(&d.chainRanges, skip)
			if concerned && d.first != nil {
				d.doubtUncommitted(skip, now)
			}
		}
	}
}

// doubtUncommitted is called when a later stage has skipped. It has the held topic's ends read.
func (d *dependency) doubtUncommitted(skip ledger.Skip, now time.Time) {
	skip.Unproven = true
	if d.uncommitted == nil {
		d.uncommitted = map[int32]uncommitted{}
	}
	for _, p := range d.held.Partitions() {
		d.uncommitted[p] = uncommitted{from: max(d.chain.Watermark(p), 0), skip: skip, seenAt: now}
		d.first.WantCheck(p, now)
	}
	d.first.demand(everyPartition, now)
}

// markUncommitted is called after the chain has advanced. Until a partition's end is read, it marks all that may be released.
func (d *dependency) markUncommitted() {
	for p, u := range d.uncommitted {
		to := d.chain.Watermark(p)
		if d.held.EndReadAfter(p, u.seenAt) {
			to = d.held.End(p)
			delete(d.uncommitted, p)
		}
		d.chainRanges.Add(p, ledger.Range{From: u.from, To: to, Skip: u.skip})
	}
}

// StoredRange is a run of a partition's messages that go marked for a group, from From up to but not including To.
type StoredRange struct {
	Partition int32
	From, To  int64
	Reason    Reason // It is Skipped or Unproven.
	Group     string // If it is empty, the range is for every dependency.
}

// MarkedRanges returns the ranges that a partition's messages are marked for, in the order of the dependencies.
func (c *WatchedTopic) MarkedRanges(p int32) (marked []StoredRange) {
	for _, d := range c.dependencies {
		for _, ranges := range d.ranges() {
			for _, r := range ranges[p] {
				found := StoredRange{Partition: p, From: r.From, To: r.To, Reason: reasonFor(r.Skip), Group: r.Skip.Stage.Group}
				if !slices.Contains(marked, found) {
					marked = append(marked, found)
				}
			}
		}
	}
	return marked
}

// MarkedPartitions returns the partitions that have such ranges, in order.
func (c *WatchedTopic) MarkedPartitions() (partitions []int32) {
	for _, d := range c.dependencies {
		for _, ranges := range d.ranges() {
			partitions = slices.AppendSeq(partitions, maps.Keys(ranges))
		}
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

func reasonFor(skip ledger.Skip) Reason {
	if skip.Unproven {
		return Unproven
	}
	return Skipped
}

// Restore takes a range that MarkedRanges gave in an earlier process. A range whose group is no longer a dependency is dropped.
// It must be called before the first message of the cursors that it is meant for.
func (c *WatchedTopic) Restore(marked StoredRange, now time.Time) {
	for _, d := range c.dependencies {
		// A group may have several stages. The last is taken, since a range of the first is cut to its commit.
		for _, s := range slices.Backward(d.stages) {
			if marked.Group == "" || marked.Group == s.Stage.Group {
				d.restore(s, marked, now)
				break
			}
		}
	}
}

func (d *dependency) restore(s *followedStage, marked StoredRange, now time.Time) {
	skip := ledger.Skip{
		Stage: reading.GroupTopic{Topic: d.held.Name, Group: s.Stage.Group}, Partition: marked.Partition, From: marked.From, To: marked.To,
		Evidence: ledger.Stored, Unproven: marked.Reason == Unproven,
	}
	stored := ledger.Range{From: marked.From, To: marked.To, Skip: skip}
	if s == d.first {
		s.Restore(marked.Partition, stored, now)
	} else {
		d.chainRanges.Add(marked.Partition, stored)
	}
}
