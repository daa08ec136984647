package ledger

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// A consumer that is running commits within seconds. So if a message has waited long for a group
// with no commit to go on from, the consumer has probably started since. If its commit then lands
// at the partition's end, it has either read the backlog very quickly or not at all.

const (
	// lateAfter is how long a message must have waited for the commit.
	lateAfter = 10 * time.Second
	// A commit trails its consumer. So it counts as at the end if the partition ended there endAge ago,
	// or if it leaves no more than one part in nearEnd of the backlog.
	endAge  = 4 * time.Second
	nearEnd = 20
)

// wait is the lowest message that waits for a partition's commit to move. It is zero if there is none.
// It outlasts the message's hold, since the message is still there after a rebalance or a stale release.
type wait struct {
	offset int64
	// isRecord is false on a chain, where the offset is only the first that may hold a record.
	isRecord bool
	since    time.Time
	// ends has the ends read of late, oldest first, while the group has no commit to go on from.
	ends []endSample
}

type endSample struct {
	offset int64
	at     time.Time
}

// AwaitRecord notes that a message of the topic itself is held until the group has passed it.
func (c *Commits) AwaitRecord(p int32, offset int64, now time.Time) {
	c.await(p, wait{offset: offset, isRecord: true, since: now})
}

// AwaitOffset notes that a message of another topic is held until the group has passed an offset.
func (c *Commits) AwaitOffset(p int32, offset int64, now time.Time) {
	c.await(p, wait{offset: offset, since: now})
}

// EndAwaitOffset undoes AwaitOffset, when it turns out that the group has nothing to read there.
func (c *Commits) EndAwaitOffset(p int32) {
	if c.Topic.Has(p) && !c.partitions[p].wait.isRecord {
		c.partitions[p].wait = wait{}
	}
}

func (c *Commits) await(p int32, w wait) {
	if !c.Topic.Has(p) {
		return
	}
	commit := &c.partitions[p]
	switch {
	case w.offset < max(commit.offset, 0):
		// The message waits for something else, such as a fresh reading.
	case commit.wait.since.IsZero():
		commit.wait = w
	case w.isRecord && (!commit.wait.isRecord || w.offset < commit.wait.offset):
		commit.wait.offset = w.offset
		commit.wait.isRecord = true
	}
}

// isFor reports whether a record waits whose offset is at least from, and less than below.
func (w *wait) isFor(from, below int64) bool {
	return w.isRecord && from <= w.offset && w.offset < below
}

// commitMoved ends the wait if the commit has passed it, and otherwise begins it anew.
func (w *wait) commitMoved(offset int64, now time.Time) {
	if w.since.IsZero() || offset > w.offset {
		*w = wait{}
		return
	}
	w.since = now
	w.ends = nil
}

// canGoOn reports whether a consumer that starts now would go on from the commit.
func (c *commit) canGoOn() bool { return c.offset != reading.None && c.deleted.last == 0 }

// noteEnd takes each end that is read for the commit's partition.
func (c *commit) noteEnd(end int64, askedAt time.Time) {
	if !c.canGoOn() && !c.wait.since.IsZero() {
		c.wait.ends = append(c.wait.recentEnds(askedAt), endSample{offset: end, at: askedAt})
	}
}

// recentEnds returns the latest end that is at least endAge old, and those after it.
func (w *wait) recentEnds(now time.Time) []endSample {
	ends := w.ends
	for len(ends) > 1 && now.Sub(ends[1].at) >= endAge {
		ends = ends[1:]
	}
	return ends
}

// findLateStepToEnd takes a commit that has risen. If it came late and landed at or near the end, its step is unproven.
func (c *Commits) findLateStepToEnd(p int32, offset int64, askedAt time.Time) {
	commit := &c.partitions[p]
	late := !commit.wait.since.IsZero() && askedAt.Sub(commit.wait.since) >= lateAfter
	if commit.readAt.IsZero() || commit.canGoOn() || !late {
		return
	}
	end := c.Topic.ends[p].offset
	if ends := commit.wait.recentEnds(askedAt); len(ends) > 0 {
		end = ends[0].offset
	}
	backlog := end - commit.wait.offset
	if offset >= end-backlog/nearEnd {
		c.addSkip(Skip{
			Stage:     c.Stage,
			Partition: p,
			From:      max(commit.offset, commit.deleted.last, 0),
			To:        offset,
			Evidence:  LateAtEnd,
			Unproven:  true,
		})
	}
}
