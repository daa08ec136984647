// Package ledger keeps what Kafka has said of topics and commits, decides how much of it to
// believe, and has the rule: [Commits.Reached]. It imports reading, and pace for its times.
package ledger

import (
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// StallAfter is how long a message is held, with no commit on the partition
// that holds it, before Behind becomes Stalled. An idle Flink job commits up to
// 10 s after its checkpoint, and Kafka Streams every 30 s. Neither is stalled.
const StallAfter = 35 * time.Second

// Commits holds one group's commits on one topic.
type Commits struct {
	Stage reading.GroupTopic
	Topic *Topic

	maxAge     time.Duration
	partitions []commit       // partitions has an element for each of the topic's.
	fault      *reading.Fault // fault is set if the group's latest reading failed as a whole.
	broken     int32          // broken is a partition whose latest reading failed, or else 0.
	falls      int            // falls counts how often a commit has fallen, or was found false.

	// news and skips are what the latest reading showed.
	news  []int32
	skips []Skip

	skipped Ranges
	// restoredAt has the time at which a partition last got a stored range that no reading has checked yet.
	restoredAt map[int32]time.Time
}

// commit is a group's commit on one partition.
type commit struct {
	offset   int64          // offset is as it was last read, so it can fall.
	readAt   time.Time      // readAt is when that reading was begun.
	movedAt  time.Time      // movedAt is when the offset was last seen to change.
	fault    *reading.Fault // fault is set if the latest reading failed for this partition alone.
	fellFrom int64          // The partition counts as rewound while offset is below fellFrom.
	activity activity

	// These serve to find skips; see skip.go.
	unbroken reading.Unbroken // unbroken is the latest statement since the commit last fell.
	deleted  deleted
	wait     wait

	check
}

// fresh returns a verdict that is Clear if the partition has a reading that is good and new enough.
func (c *Commits) fresh(p int32, notBefore, now time.Time) reading.Verdict {
	v := reading.Verdict{State: reading.Clear, Stage: c.Stage, Partition: p, Committed: reading.None, End: reading.None}
	if c.Topic.Has(p) {
		v.Committed = c.partitions[p].offset
		v.ReadAt = c.partitions[p].readAt
		v.End = c.Topic.ends[p].offset
	}
	known := c.Topic.Has(p) && c.Topic.Readable()
	switch {
	case c.Topic.fault != nil:
		v.Fail(c.Topic.fault)
	case !known && c.Topic.metadataAt.After(notBefore):
		v.Fail(c.Topic.Lacks(p))
	case !known:
		v.State = reading.Unread
	case c.fault != nil:
		v.Fail(c.fault)
	case c.partitions[p].fault != nil:
		v.Fail(c.partitions[p].fault)
	case !v.ReadAt.IsZero() && now.Sub(v.ReadAt) > c.maxAge:
		v.State = reading.Unreachable
		v.Err = fmt.Errorf("the latest reading is older than MaxAge (%s)", c.maxAge)
	case !v.ReadAt.After(notBefore):
		v.State = reading.Unread
	}
	return v
}

// Good returns a verdict that is Clear if the group's readings have no error and are new enough.
func (c *Commits) Good(notBefore, now time.Time) reading.Verdict {
	return c.fresh(c.broken, notBefore, now)
}

// Reached is the rule: its verdict is Clear if the group is known to have committed needed or
// more. With needed at 0, it says only whether the partition is in good order.
//
// Only readings begun after notBefore count. A stall is counted from since, when the message arrived.
func (c *Commits) Reached(p int32, needed int64, notBefore, since, now time.Time) reading.Verdict {
	v := c.fresh(p, notBefore, now)
	v.Needed = needed
	if v.State != reading.Clear {
		return v
	}
	commit := &c.partitions[p]
	end := &c.Topic.ends[p]
	short := commit.offset < needed
	idle := needed == 0
	rewound := commit.offset < commit.fellFrom
	believed := commit.checkedAt.After(notBefore) && commit.credible(end.offset, now)

	switch {
	case commit.beyondEnd:
		v.State = reading.BeyondEnd
		v.Err = fmt.Errorf("the partition ended at %d", commit.low.end)
	case commit.offset == reading.None:
		v.State = reading.NeverCommitted
	case rewound && (short || idle):
		v.State = reading.Rewound
		v.Err = fmt.Errorf("it had committed %d", commit.fellFrom)
	case short && now.Sub(pace.Latest(commit.movedAt, since)) > StallAfter:
		v.State = reading.Stalled
	case short:
		v.State = reading.Behind
	case !believed:
		v.State = reading.Unread
		v.Fail(end.fault)
	case idle && commit.offset > end.offset:
		v.Fail(end.fault) // If the end can't be read, the next message will be held for that.
	}
	return v
}

// Believed returns the partition's commit, if it can be built on.
func (c *Commits) Believed(p int32, now time.Time) (int64, bool) {
	if !c.Topic.Has(p) || c.fault != nil {
		return reading.None, false
	}
	commit := &c.partitions[p]
	if commit.fault != nil || !commit.credible(c.Topic.ends[p].offset, now) {
		return reading.None, false
	}
	return commit.offset, true
}

// Ceiling returns the most that may still be believed of a partition whose commit is in doubt.
// That is nothing once an end has been found below the commit.
func (c *Commits) Ceiling(p int32) int64 {
	commit := &c.partitions[p]
	if !commit.low.at.IsZero() {
		return reading.None
	}
	return commit.offset
}

// Falls counts how often a commit has fallen, or was found false.
func (c *Commits) Falls() int { return c.falls }

// Latest returns a partition's commit as it was last read, believed or not, and when that reading was begun.
func (c *Commits) Latest(p int32) (int64, time.Time) {
	return c.partitions[p].offset, c.partitions[p].readAt
}

// News returns the partitions whose verdicts the latest reading may have changed.
func (c *Commits) News() []int32 { return c.news }

// Record takes the part of a reading that answers for some partitions, and reports whether it had no error.
func (c *Commits) Record(partitions []int32, offsets []reading.Offset, askedAt, now time.Time) (good bool) {
	groupRecovered := c.fault != nil
	c.fault = nil
	c.news = c.news[:0]
	c.skips = nil

	good = true
	for i, p := range partitions {
		changed := c.recordPartition(p, offsets[i], askedAt, now)
		if changed || groupRecovered {
			c.news = append(c.news, p)
		}
		if offsets[i].Err != nil {
			good = false
		}
	}
	return good
}

// recordPartition takes one partition's answer, and reports whether a verdict on the partition may have changed.
func (c *Commits) recordPartition(p int32, answer reading.Offset, askedAt, now time.Time) (changed bool) {
	commit := &c.partitions[p]
	if answer.Err != nil {
		commit.fault = reading.FaultOf(answer.Err)
		c.broken = p
		return true
	}
	answer.Offset = max(answer.Offset, reading.None)

	recovered := commit.fault != nil
	wasWanted := !commit.readAt.After(commit.wantedAt)
	wasTooOld := now.Sub(commit.readAt) > c.maxAge
	moved := answer.Offset != commit.offset

	c.findSkips(p, answer, askedAt)
	deletedChanged := commit.followStart(c.Topic.ends[p].start, answer.Offset, askedAt)
	if answer.Offset < commit.offset {
		c.falls++
	}
	if moved {
		commit.move(answer.Offset, c.Topic.ends[p].offset, now)
	}
	commit.fault = nil
	commit.readAt = askedAt
	commit.activity.record(answer.Offset, c.Topic.ends[p].offset, now)
	return moved || recovered || wasWanted || wasTooOld || deletedChanged
}

// move takes an offset that differs from the one on record.
func (c *commit) move(offset, end int64, now time.Time) {
	if offset < c.offset && !c.checkedAt.IsZero() {
		c.fellFrom = max(c.fellFrom, c.offset)
	}
	if c.offset <= end {
		c.aboveAt = now
	}
	c.offset = offset
	c.movedAt = now
	c.startOver(offset, end)
	c.wait.commitMoved(offset, now)
}

// Fail takes a reading that failed as a whole.
func (c *Commits) Fail(fault *reading.Fault) {
	c.fault = fault
	c.news = append(c.news[:0], c.Topic.all...)
	c.skips = nil
}

// Expire is called after a time in which the commits weren't read. Only the findings
// stay: that a commit is beyond the end, and what was skipped.
func (c *Commits) Expire() {
	c.fault = nil
	for p := range c.partitions {
		commit := &c.partitions[p]
		commit.readAt = time.Time{}
		commit.fault = nil
		commit.deleted = deleted{}
		commit.wait = wait{}
	}
	c.Doubt()
}

// grow adds a commit for each partition that the topic has gained.
func (c *Commits) grow() {
	for len(c.partitions) < len(c.Topic.ends) {
		c.partitions = append(c.partitions, commit{offset: reading.None, fellFrom: reading.None})
	}
}

// topicReplaced drops the commits, which were those of another topic. That counts as a fall.
func (c *Commits) topicReplaced() {
	c.partitions = nil
	c.skipped = nil
	c.broken = 0
	c.falls++
}

// NeverCommitted reports whether the group has no commit on any partition of a topic
// that has records, as a misspelt one hasn't. That isn't known before the first readings.
func (c *Commits) NeverCommitted(now time.Time) (never, known bool) {
	var hasRecords, unread, endUnknown bool
	for p := range int32(max(len(c.partitions), 1)) {
		v := c.Reached(p, 0, time.Time{}, now, now)
		switch v.State {
		case reading.NeverCommitted:
			hasRecords = hasRecords || v.End > 0
			endUnknown = endUnknown || v.End == reading.None
		case reading.Unread, reading.Unreachable:
			unread = true
		default:
			return false, true
		}
	}
	if unread {
		return false, false
	}
	return hasRecords, hasRecords || !endUnknown
}
