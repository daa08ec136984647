package watermark

import (
	"math"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Cursor follows one subscription through one partition. Its first message, and
// any whose offset is not above the one before, waits for a reading begun after
// it arrived: the topic may be a new one with the old name.
type Cursor struct {
	watch     *Watch
	topic     string
	partition int32
	entries   []*entry
	fields    watermill.LogFields
	replaced  <-chan struct{}

	mu        sync.Mutex // Taken before the tracker's.
	previous  int64
	notBefore time.Time
	lease     lease
}

// leaseFor is how far ahead a lease is judged.
const leaseFor = 100 * time.Millisecond

// lease is a verdict on a run of offsets, which spares them the tracker's lock.
// Only a change to the board or the passing of time could make it wrong, and either ends it.
type lease struct {
	below   int64
	until   time.Time
	changes uint64
}

// NewCursor returns a cursor, or an error if no dependency applies to the topic.
// The fields, which may be nil, tell the log who is being held.
func (w *Watch) NewCursor(topic string, partition int32, fields watermill.LogFields) (*Cursor, error) {
	if err := w.Cover(topic); err != nil {
		return nil, err
	}
	w.tracker.mu.Lock()
	defer w.tracker.mu.Unlock()
	return &Cursor{
		watch: w, topic: topic, partition: partition, entries: w.entries[topic], fields: fields.Copy(),
		replaced: w.entries[topic][0].route.Replaced(), previous: math.MaxInt64,
	}, nil
}

// Replaced returns a channel that closes when the topic is found to have been
// deleted and created again since the cursor was made, which takes Kafka 2.8.
// Drop what was fetched until then: the new topic's commits say nothing of it.
func (c *Cursor) Replaced() <-chan struct{} { return c.replaced }

// Delivery is one arrival of a message. A resend is another.
type Delivery struct {
	cursor  *Cursor
	query   core.Query
	counted bool // As gone early.
}

// Arrive notes a message, and reports whether every dependency is past it. If
// not, or if the message can't be handed over at once, call [Delivery.Wait].
func (c *Cursor) Arrive(offset int64) (d Delivery, passed bool) {
	// A router starts each handler on a new, small stack. Growing it costs more
	// than all the rest, so the frames on this path are kept small.
	d.cursor, d.query.Partition, d.query.Offset = c, c.partition, offset
	if c.partition < 0 || offset < 0 {
		return d, false
	}
	c.mu.Lock()
	d.query.NotBefore, d.query.Since = c.notBefore, time.Now()
	passed = c.previous < offset && offset < c.lease.below &&
		c.lease.changes == c.watch.tracker.changes.Load() && d.query.Since.Before(c.lease.until)
	if !passed {
		passed = c.judge(&d.query)
	}
	c.previous = offset
	c.mu.Unlock()
	return d, passed
}

// judge completes the query and judges it, and then renews the lease.
func (c *Cursor) judge(q *core.Query) bool {
	t := c.watch.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if q.Offset <= c.previous {
		c.notBefore = now
		for _, e := range c.entries {
			e.route.Demand(c.partition, now)
		}
	}
	q.NotBefore, q.Since, c.lease = c.notBefore, now, lease{}
	if !allClear(c.entries, *q, now) {
		return false
	}

	last, until := *q, now.Add(leaseFor)
	last.Offset = math.MaxInt64
	for _, e := range c.entries {
		last.Offset = min(last.Offset, e.route.Watermark(c.partition, now)-1)
	}
	if last.Offset > q.Offset && allClear(c.entries, last, until) {
		c.lease = lease{below: last.Offset + 1, until: until, changes: t.changes.Load()}
	}
	return true
}

func allClear(entries []*entry, q core.Query, now time.Time) bool {
	for _, e := range entries {
		if e.route.Judge(q, now).State != core.Clear {
			return false
		}
	}
	return true
}
