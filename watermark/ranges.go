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
	c.driver.Lock()
	defer c.driver.Unlock()
	return markedRanges(c.state.Topic, c.state.Partition)
}

// MarkedRangesOfTopic returns the ranges that the tracker knows of on all partitions of the cursor's topic.
func (c *Cursor) MarkedRangesOfTopic() []MarkedRange {
	c.driver.Lock()
	defer c.driver.Unlock()
	return markedRanges(c.state.Topic, c.state.Topic.MarkedPartitions()...)
}

// markedRanges puts the ranges of some partitions into public form. The caller holds the lock.
func markedRanges(topic *core.WatchedTopic, partitions ...int32) (ranges []MarkedRange) {
	for _, p := range partitions {
		for _, r := range topic.MarkedRanges(p) {
			ranges = append(ranges, MarkedRange{
				Topic:     topic.Name,
				Partition: p,
				First:     r.From,
				End:       r.To,
				Reason:    earlyReasons[r.Reason],
				Group:     r.Group,
			})
		}
	}
	return ranges
}

// Restore gives the tracker ranges that [Cursor.MarkedRanges] returned before a restart or a rebalance.
// Call it before the cursor's first message. A range is dropped if it is of another topic,
// or if its group is no longer a dependency.
func (c *Cursor) Restore(ranges []MarkedRange) {
	if len(ranges) == 0 {
		return
	}
	now := c.driver.Lock()
	defer c.driver.Unlock()
	c.driver.CountEvent() // Another cursor's fast path may include the ranges.
	for _, r := range ranges {
		if r.Topic == c.state.Topic.Name {
			c.state.Topic.Restore(r.stored(), now)
		}
	}
}

func (r MarkedRange) stored() core.StoredRange {
	return core.StoredRange{
		Partition: r.Partition,
		From:      r.First,
		To:        r.End,
		Reason:    core.Reason(slices.Index(earlyReasons[:], r.Reason)),
		Group:     r.Group,
	}
}
