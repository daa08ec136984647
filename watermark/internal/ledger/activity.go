package ledger

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// firstCommitWithin is how long a new tracker waits to see a group commit, before it takes an
// old record for a sign of a stall. Java and librdkafka commit every 5 s by default.
const firstCommitWithin = 6 * time.Second

// activity is what the readings of one partition show of when a group last committed, or had nothing to read.
// It belongs to no message, so a rebalance doesn't reset it. It only explains a hold, and releases nothing.
type activity struct {
	offset      int64
	firstReadAt time.Time
	// committedAt is zero until the commit has been seen to change. Kafka doesn't say when a commit was made.
	committedAt time.Time
	// idleAt is when the group's lag was last so small that it may have had nothing to read. idleEnd is
	// where the partition ended then, and grewAt is when it was seen to grow to that, if it was.
	idleAt  time.Time
	idleEnd int64
	grewAt  time.Time
}

// record takes a good reading of the commit, and the partition's latest known end.
func (a *activity) record(offset, end int64, now time.Time) {
	if a.firstReadAt.IsZero() {
		a.firstReadAt = now
	} else if offset != a.offset {
		a.committedAt = now
	}
	a.offset = offset
	if end == reading.None || end-offset > MarkerGap {
		return
	}
	if end > a.idleEnd && !a.idleAt.IsZero() {
		a.grewAt = now
	}
	a.idleAt = now
	a.idleEnd = end
}

// appendedAfter returns about when the record below an offset was appended, if the group was idle until
// then. A timestamp can't tell that, since the producer chooses it.
func (a *activity) appendedAfter(offset int64) time.Time {
	if offset > a.idleEnd {
		return a.idleAt
	}
	return a.grewAt
}

// StillSince returns since when the group has been short of the offset needed, and has committed nothing
// on the partition. written is the timestamp of the message that waits for it, which is all that a
// tracker knows of the time before its own start.
func (c *Commits) StillSince(p int32, needed int64, written time.Time, now time.Time) time.Time {
	if !c.Topic.Has(p) {
		return now
	}
	a := &c.partitions[p].activity
	since := pace.Latest(written, a.committedAt)
	since = pace.Latest(since, a.appendedAfter(needed))
	if now.Sub(a.firstReadAt) < firstCommitWithin {
		since = pace.Latest(since, a.firstReadAt)
	}
	return since
}
