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
	Stage reading.Stage
	Topic *Topic

	maxAge     time.Duration
	partitions []commit       // One for each of the topic's.
	fault      *reading.Fault // Of the group's latest reading as a whole.
	broken     int32          // A partition whose latest reading failed, or else 0.
	falls      int
	news       []int32
	skips      []Skip
	skipped    Ranges
	restoredAt map[int32]time.Time // When a partition last got a stored range that no reading has checked yet.
}

type commit struct {
	offset   int64     // As last read, with no running maximum.
	readAt   time.Time // When that reading was begun.
	movedAt  time.Time
	fault    *reading.Fault // Of the latest reading, for this partition alone.
	fellFrom int64          // The partition counts as rewound while offset is below this.
	deleted  deleted
	activity activity
	unbroken reading.Unbroken // The latest statement since the commit last fell.
	wait     wait

	check
}

// fresh is Clear if the partition has a reading that is good and new enough.
func (c *Commits) fresh(p int32, notBefore, now time.Time) reading.Verdict {
	v := reading.Verdict{State: reading.Clear, Stage: c.Stage, Partition: p, Committed: reading.None, End: reading.None}
	known := c.Topic.Has(p) && c.Topic.Readable()
	if c.Topic.Has(p) {
		v.Committed, v.ReadAt, v.End = c.partitions[p].offset, c.partitions[p].readAt, c.Topic.ends[p].offset
	}
	switch {
	case v.Fail(c.Topic.fault):
	case !known && c.Topic.describedAt.After(notBefore):
		v.Fail(c.Topic.Lacks(p))
	case !known:
		v.State = reading.Unread
	case v.Fail(c.fault), v.Fail(c.partitions[p].fault):
	case !v.ReadAt.IsZero() && now.Sub(v.ReadAt) > c.maxAge:
		v.State, v.Err = reading.Unreachable, fmt.Errorf("the latest reading is older than MaxAge (%s)", c.maxAge)
	case !v.ReadAt.After(notBefore):
		v.State = reading.Unread
	}
	return v
}

// Good is Clear if the group's readings have no error and are new enough.
func (c *Commits) Good(notBefore, now time.Time) reading.Verdict {
	return c.fresh(c.broken, notBefore, now)
}

// Reached is the rule: it is Clear if the group is known to have committed needed or
// more. With needed at 0, it says only whether the partition is in good order.
func (c *Commits) Reached(p int32, needed int64, notBefore, since, now time.Time) reading.Verdict {
	v := c.fresh(p, notBefore, now)
	v.Needed = needed
	if v.State != reading.Clear {
		return v
	}
	switch commit, end := &c.partitions[p], &c.Topic.ends[p]; {
	case commit.beyondEnd:
		v.State, v.Err = reading.BeyondEnd, fmt.Errorf("the partition ended at %d", commit.low.end)
	case commit.offset == reading.None:
		v.State = reading.NeverCommitted
	case commit.offset < commit.fellFrom && (commit.offset < needed || needed == 0):
		v.State, v.Err = reading.Rewound, fmt.Errorf("it had committed %d", commit.fellFrom)
	case commit.offset < needed && now.Sub(pace.Latest(commit.movedAt, since)) > StallAfter:
		v.State = reading.Stalled
	case commit.offset < needed:
		v.State = reading.Behind
	case !commit.checkedAt.After(notBefore) || !commit.credible(end.offset, now):
		v.State = reading.Unread
		v.Fail(end.fault)
	case needed == 0 && commit.offset > end.offset:
		v.Fail(end.fault) // It is about to hold for that.
	}
	return v
}

// Believed returns the partition's commit, if it can be built on.
func (c *Commits) Believed(p int32, now time.Time) (int64, bool) {
	if !c.Topic.Has(p) || c.fault != nil || c.partitions[p].fault != nil || !c.partitions[p].credible(c.Topic.ends[p].offset, now) {
		return reading.None, false
	}
	return c.partitions[p].offset, true
}

// Ceiling returns the most that is left of what was believed of the partition before.
func (c *Commits) Ceiling(p int32) int64 {
	if commit := &c.partitions[p]; commit.low.at.IsZero() {
		return commit.offset
	}
	return reading.None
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

func (c *commit) move(offset, end int64, now time.Time) {
	if offset < c.offset && !c.checkedAt.IsZero() {
		c.fellFrom = max(c.fellFrom, c.offset)
	}
	if c.offset <= end {
		c.aboveAt = now
	}
	c.offset, c.movedAt = offset, now
	c.moved(offset, end)
	c.wait.commitMoved(offset, now)
}

// Fail takes a reading that failed as a whole.
func (c *Commits) Fail(fault *reading.Fault) {
	c.fault, c.news, c.skips = fault, append(c.news[:0], c.Topic.all...), nil
}

// Expire follows a time in which the commits weren't read. Only its findings stay: of beyond_end, and of what was skipped.
func (c *Commits) Expire() {
	c.fault = nil
	for p := range c.partitions {
		c.partitions[p].readAt, c.partitions[p].fault, c.partitions[p].deleted = time.Time{}, nil, deleted{}
		c.partitions[p].wait = wait{}
	}
	c.Doubt()
}

// NeverCommitted reports whether the group has no commit on any partition of a topic
// that has records, as a misspelt one hasn't. It isn't known before the first readings.
func (c *Commits) NeverCommitted(now time.Time) (never, known bool) {
	hasRecords, unread, endUnknown := false, false, false
	for p := range int32(max(len(c.partitions), 1)) {
		switch v := c.Reached(p, 0, time.Time{}, now, now); v.State {
		case reading.NeverCommitted:
			hasRecords, endUnknown = hasRecords || v.End > 0, endUnknown || v.End == reading.None
		case reading.Unread, reading.Unreachable:
			unread = true
		default:
			return false, true
		}
	}
	return !unread && hasRecords, !unread && (hasRecords || !endUnknown)
}
