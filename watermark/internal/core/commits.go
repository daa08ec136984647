package core

import (
	"fmt"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// commits holds one group's commits on one topic.
type commits struct {
	usage

	Stage

	topic      *topic
	maxAge     time.Duration
	partitions []commit
	fault      *Fault // Of the group's latest reading as a whole.
	broken     int32  // A partition whose latest reading failed, or else 0.
	falls      int    // How often a commit has fallen, or was found false.

	waiting waiting
	all     []int32 // Every partition.
	news    []int32 // Those whose verdicts the latest reading may have changed.
}

type commit struct {
	offset   int64     // As last read, with no running maximum.
	readAt   time.Time // When that reading was begun.
	movedAt  time.Time
	fault    *Fault // Of the latest reading, for this partition alone.
	fellFrom int64  // The partition counts as rewound while offset is below this.

	check
}

// reading is Clear if the partition has a reading that is good and new enough.
func (c *commits) reading(p int32, notBefore, now time.Time) Verdict {
	v := Verdict{State: Clear, Stage: c.Stage, Partition: p, Committed: None, End: None}
	known := c.topic.has(p) && c.topic.readable()
	if c.topic.has(p) {
		v.Committed, v.ReadAt, v.End = c.partitions[p].offset, c.partitions[p].readAt, c.topic.ends[p].offset
	}
	switch {
	case v.Fail(c.topic.fault):
	case !known && c.topic.describedAt.After(notBefore):
		v.Fail(c.topic.lacks(p))
	case !known:
		v.State = Unread
	case v.Fail(c.fault), v.Fail(c.partitions[p].fault):
	case !v.ReadAt.IsZero() && now.Sub(v.ReadAt) > c.maxAge:
		v.State, v.Err = Unreachable, fmt.Errorf("the latest reading is older than MaxAge (%s)", c.maxAge)
	case !v.ReadAt.After(notBefore):
		v.State = Unread
	}
	return v
}

// reached is the rule: it is Clear if the group is known to have committed needed or
// more. With needed at 0, it says only whether the partition is in good order.
func (c *commits) reached(p int32, needed int64, notBefore, since, now time.Time) Verdict {
	v := c.reading(p, notBefore, now)
	v.Needed = needed
	if v.State != Clear {
		return v
	}
	switch commit, end := &c.partitions[p], &c.topic.ends[p]; {
	case commit.beyondEnd:
		v.State, v.Err = BeyondEnd, fmt.Errorf("the partition ended at %d", commit.low.end)
	case commit.offset == None:
		v.State = NeverCommitted
	case commit.offset < commit.fellFrom && (commit.offset < needed || needed == 0):
		v.State, v.Err = Rewound, fmt.Errorf("it had committed %d", commit.fellFrom)
	case commit.offset < needed && now.Sub(latest(commit.movedAt, since)) > StallAfter:
		v.State = Stalled
	case commit.offset < needed:
		v.State = Behind
	case !commit.checkedAt.After(notBefore) || !commit.credible(end.offset, now):
		v.State = Unread
		v.Fail(end.fault)
	case needed == 0 && commit.offset > end.offset:
		v.Fail(end.fault) // It is about to hold for that.
	}
	return v
}

// believed returns the partition's commit, if it can be built on.
func (c *commits) believed(p int32, now time.Time) (int64, bool) {
	if !c.topic.has(p) || c.fault != nil || c.partitions[p].fault != nil || !c.partitions[p].credible(c.topic.ends[p].offset, now) {
		return None, false
	}
	return c.partitions[p].offset, true
}

// ceiling returns the most that is left of what was believed of the partition before.
func (c *commits) ceiling(p int32) int64 {
	if commit := &c.partitions[p]; commit.low.at.IsZero() {
		return commit.offset
	}
	return None
}

// record takes the part of a reading that answers for some partitions, and reports whether it had no error.
func (c *commits) record(partitions []int32, offsets []Offset, askedAt, now time.Time) (good bool) {
	recovered, tooOld := c.fault != nil, now.Add(-c.maxAge)
	good, c.fault, c.news = true, nil, c.news[:0]
	for i, p := range partitions {
		commit := &c.partitions[p]
		if offsets[i] != (Offset{Offset: commit.offset}) || recovered || commit.fault != nil ||
			!commit.readAt.After(commit.wantedAt) || commit.readAt.Before(tooOld) {
			c.news = append(c.news, p)
		}
		if commit.fault = FaultOf(offsets[i].Err); commit.fault != nil {
			good, c.broken = false, p
			continue
		}
		if offset := max(offsets[i].Offset, None); offset != commit.offset {
			if offset < commit.offset {
				c.falls++
			}
			commit.move(offset, c.topic.ends[p].offset, now)
		}
		commit.readAt = askedAt
	}
	return good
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
}

func (c *commits) fail(fault *Fault) { c.fault, c.news = fault, append(c.news[:0], c.all...) }

// follow gives each of the topic's partitions its commit, with nothing kept from a topic that was replaced.
func (c *commits) follow(n news) {
	if n == replaced {
		c.partitions, c.all, c.broken = nil, nil, 0
		c.falls++
	}
	for p := len(c.partitions); p < len(c.topic.ends); p++ {
		c.partitions, c.all = append(c.partitions, commit{offset: None, fellFrom: None}), append(c.all, int32(p))
	}
	c.waiting.grow(len(c.all))
}

// expire follows a time in which the commits weren't read. Only a finding of beyond_end stays.
func (c *commits) expire() {
	c.fault = nil
	for p := range c.partitions {
		c.partitions[p].readAt, c.partitions[p].fault = time.Time{}, nil
	}
	c.doubt()
}

// toRead returns the partitions for a reading.
func (c *commits) toRead(whole bool) []int32 {
	if whole {
		return c.all
	}
	return c.waiting.names(len(c.all))
}

// neverCommitted reports whether the group has no commit on any partition of a topic
// that has records, as a misspelt one hasn't. It isn't known before the first readings.
func (c *commits) neverCommitted(now time.Time) (never, known bool) {
	hasRecords, unread, endUnknown := false, false, false
	for p := range int32(max(len(c.all), 1)) {
		switch v := c.reached(p, 0, time.Time{}, now, now); v.State {
		case NeverCommitted:
			hasRecords, endUnknown = hasRecords || v.End > 0, endUnknown || v.End == None
		case Unread, Unreachable:
			unread = true
		default:
			return false, true
		}
	}
	return !unread && hasRecords, !unread && (hasRecords || !endUnknown)
}
