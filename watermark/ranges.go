package watermark

import (
	"slices"

	"github.com/headgate/headgate/watermark/internal/core"
)

// MarkedRange is a run of messages that go marked although their dependencies have committed past them.
// Offsets can't show that a second time, so a gate stores these ranges with its own commits.
type MarkedRange struct {
	Topic     string
	Partition int32
	// The range goes from First up to but not including End.
	First, End int64
	// Reason is [EarlySkipped] or [EarlyUnproven].
	Reason EarlyReason
	// Group is the group that the mark is for. If it is empty, the mark is for every dependency.
	Group string
}

// MarkedRanges returns the ranges that the tracker knows of on the cursor's partition.
func (c *Cursor) MarkedRanges() []MarkedRange {
	t := c.watch.tracker
	t.lock()
	defer t.unlock()
	return markedRanges(c.core.Cover, c.core.Partition)
}

// MarkedRangesOfTopic returns the ranges that the tracker knows of on all partitions of the cursor's topic.
func (c *Cursor) MarkedRangesOfTopic() []MarkedRange {
	t := c.watch.tracker
	t.lock()
	defer t.unlock()
	return markedRanges(c.core.Cover, c.core.Cover.MarkedPartitions()...)
}

func markedRanges(cover *core.WatchedTopic, partitions ...int32) (ranges []MarkedRange) {
	for _, p := range partitions {
		for _, r := range cover.MarkedRanges(p) {
			ranges = append(ranges, MarkedRange{Topic: cover.Topic, Partition: p, First: r.From, End: r.To, Reason: earlyReasons[r.Reason], Group: r.Group})
		}
	}
	return ranges
}

// Restore gives the tracker ranges that [Cursor.MarkedRanges] returned before a restart or a rebalance.
// Call it before the cursor's first message. A range is dropped if it is of another topic, or if its group is no longer a dependency.
func (c *Cursor) Restore(ranges []MarkedRange) {
	if len(ranges) == 0 {
		return
	}
	t := c.watch.tracker
	now := t.lock()
	defer t.unlock()
	t.events.Add(1) // Another cursor's verdict may cover the ranges.
	for _, r := range ranges {
		if r.Topic != c.core.Cover.Topic {
			continue
		}
		reason := core.Reason(slices.Index(earlyReasons[:], r.Reason))
		c.core.Cover.Restore(core.StoredRange{Partition: r.Partition, From: r.First, To: r.End, Reason: reason, Group: r.Group}, now)
	}
}
