package watermark

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Cursor follows one subscription through one partition. Its first message, and
// any whose offset is not above the one before, waits for a reading begun after
// it arrived: the topic may be a new one with the old name.
type Cursor struct {
	holder    holder
	partition int32
	replaced  <-chan struct{}
	closing   sync.Once

	mu   sync.Mutex // Taken before the tracker's.
	core core.Cursor
}

// NewCursor returns a cursor, or an error if no dependency applies to the topic.
// The fields, which may be nil, tell the log who is being held. The watch covers
// the topic until the cursor is closed.
func (w *Watch) NewCursor(topic string, partition int32, fields watermill.LogFields) (*Cursor, error) {
	if err := w.applies(topic); err != nil {
		return nil, err
	}
	t := w.tracker
	now := t.lock()
	defer t.unlock()
	if t.replaced[topic] == nil {
		t.replaced[topic] = make(chan struct{})
	}
	return &Cursor{
		holder: holder{w, w.cover(topic, now), fields.Copy()}, partition: partition,
		replaced: t.replaced[topic], core: core.NewCursor(partition),
	}, nil
}

// Close follows the cursor's last message. A second call does nothing.
func (c *Cursor) Close() { c.closing.Do(c.holder.uncover) }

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
	d.query.Since = time.Now()
	passed = c.core.Pass(&d.query, c.holder.watch.tracker.events.Load()) || c.judge(&d.query)
	c.mu.Unlock()
	return d, passed
}

func (c *Cursor) judge(q *core.Query) bool {
	t := c.holder.watch.tracker
	now := t.lock()
	defer t.unlock()
	return t.core.Arrive(c.holder.cover, &c.core, q, t.events.Load(), now)
}

// Wait returns once the message may be handed over. The result is nil unless it
// goes early. The timestamp is the record's, for ReleaseStaleAfter, or zero if it has none.
//
// Wait may be called again, to judge anew a message that couldn't be handed over at once.
// A closed watch or tracker holds the message until ctx ends. Errors are those of [Tracker.Wait].
func (d *Delivery) Wait(ctx context.Context, timestamp time.Time) (*Early, error) {
	h := d.cursor.holder
	if d.query.Partition < 0 || d.query.Offset < 0 {
		return nil, errNegative(Position{h.cover.Topic, d.query.Partition, d.query.Offset})
	}
	for {
		early, ended, err := h.await(ctx, d.query, timestamp, holdsAtClose)
		if ended == nil || h.watch.config.OnHoldEnd == nil {
			return d.early(early), err
		}
		// The callback takes time, in which the watermark may fall, so the message is judged again.
		if h.watch.config.OnHoldEnd(ctx, *ended); err != nil {
			return nil, err
		}
	}
}

// early counts a message that goes with dependencies behind it, and puts that into public form.
func (d *Delivery) early(c *core.Early) *Early {
	if c == nil {
		return nil
	}
	t := d.cursor.holder.watch.tracker
	now := t.lock()
	if !d.counted {
		d.counted = true
		c.Count()
	}
	t.unlock()

	early := &Early{Reason: EarlyWaived}
	if c.Stale {
		early.Reason = EarlyStale
	}
	for _, s := range c.Behind {
		early.Behind = append(early.Behind, newStanding(s, nil, now))
	}
	return early
}
