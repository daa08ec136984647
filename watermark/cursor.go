package watermark

import (
	"math"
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

	previous  int64
	notBefore time.Time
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
	d = Delivery{cursor: c, query: core.Query{Partition: c.partition, Offset: offset}}
	if c.partition < 0 || offset < 0 {
		return d, false
	}
	t := c.watch.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if offset <= c.previous {
		c.notBefore = now
		for _, e := range c.entries {
			e.route.Demand(c.partition, now)
		}
	}
	c.previous = offset
	d.query.NotBefore, d.query.Since = c.notBefore, now
	return d, allClear(c.entries, d.query, now)
}

func allClear(entries []*entry, q core.Query, now time.Time) bool {
	for _, e := range entries {
		if e.route.Judge(q, now).State != core.Clear {
			return false
		}
	}
	return true
}
