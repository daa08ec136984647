package watermark

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Cursor follows one subscription through one partition. Its first message, and
// any whose offset is not above the one before, waits for a reading begun after
// it arrived: the topic may be a new one with the old name.
type Cursor struct {
	watch    *Watch
	replaced <-chan struct{}
	releases atomic.Uint64

	mu   sync.Mutex // Taken before the tracker's.
	core *core.CursorState
	// troubled is false if the cursor has no report and no outage, which spares an ack the tracker's lock.
	troubled bool
}

// Waiter says who a cursor's messages are held for.
type Waiter struct {
	// ConsumerGroup and Handler show in the status and the log. Either may be empty.
	ConsumerGroup, Handler string
	// Fields show in the log alone, and may be nil.
	Fields watermill.LogFields
}

// NewCursorFor returns a cursor, or an error if no dependency applies to the topic.
// The watch covers the topic until the cursor is closed.
func (w *Watch) NewCursorFor(who Waiter, topic string, partition int32) (*Cursor, error) {
	if err := w.applies(topic); err != nil {
		return nil, err
	}
	t := w.tracker
	now := t.lock()
	defer t.unlock()
	if t.replaced[topic] == nil {
		t.replaced[topic] = make(chan struct{})
	}
	waiter := core.Recipient{ConsumerGroup: who.ConsumerGroup, Handler: who.Handler, Fields: who.Fields.Copy()}
	c := &Cursor{watch: w, replaced: t.replaced[topic], core: core.NewCursorState(w.cover(topic, now), partition, waiter)}
	w.cursors[c] = true
	return c, nil
}

// Close follows the cursor's last message. A second call does nothing.
func (c *Cursor) Close() {
	w := c.watch
	now := w.tracker.lock()
	defer w.tracker.unlock()
	w.retire(c)
	w.tracker.core.CloseCursor(c.core, now)
}

// Replaced returns a channel that closes when the topic is found to have been
// deleted and created again since the cursor was made, which takes Kafka 2.8.
// Drop what was fetched until then: the new topic's commits say nothing of it.
func (c *Cursor) Replaced() <-chan struct{} { return c.replaced }

// ArriveAt notes a message, and reports whether every dependency is past it. If
// not, or if the message can't be handed over at once, call [Delivery.Wait].
// The timestamp is the record's, or zero. It gives the status the age of a message that isn't held.
func (c *Cursor) ArriveAt(offset int64, timestamp time.Time) (d Delivery, passed bool) {
	d.cursor, d.query.Partition, d.query.Offset = c, c.core.Partition, offset
	if c.core.Partition < 0 || offset < 0 {
		return d, false
	}
	c.mu.Lock()
	d.query.Since = time.Now()
	passed = c.core.Pass(&d.query, c.watch.tracker.events.Load()) || c.judge(&d.query, timestamp)
	c.mu.Unlock()
	if passed {
		d.countRelease()
	}
	return d, passed
}

// Pass is the cheapest part of ArriveAt. If it is true the message must be handed over
// at once. If it is false it has noted nothing, and the caller goes on to ArriveAt.
func (c *Cursor) Pass(offset int64) bool {
	c.mu.Lock()
	passed := c.core.Pass(&reading.Query{Offset: offset, Since: time.Now()}, c.watch.tracker.events.Load())
	c.mu.Unlock()
	if passed {
		c.releases.Add(1)
	}
	return passed
}

func (c *Cursor) judge(q *reading.Query, timestamp time.Time) bool {
	t := c.watch.tracker
	now := t.lock()
	defer t.unlock()
	return t.core.Arrive(c.core, q, timestamp, t.events.Load(), now)
}

// Unavailable reports that a group didn't answer for the message at an offset, which must be the
// latest to arrive. It fails if no dependency on the cursor's topic has the group.
//
// The status shows [StateUnavailable] at once. When the message arrives again, the group holds this
// cursor's messages for a pause: 100 ms, doubling to 5 s with each report. A waiver or ReleaseStaleAfter
// lifts that, unless the message had gone early for the group already. If messages in a row are reported
// and then acked, each but the first starts a pause too.
func (c *Cursor) Unavailable(offset int64, group string, cause error) error {
	if cause != nil {
		cause = fmt.Errorf("%.1000s", cause.Error()) // No code of the caller's may run under the lock.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.watch.tracker
	now := t.lock()
	defer t.unlock()
	c.troubled = true
	return t.core.Unavailable(c.core, offset, group, cause, now)
}

// Acked reports that the message at an offset was handled. After a pause, that ends [StateUnavailable].
// The arrival of another offset says the same, so it matters only where none follows.
func (c *Cursor) Acked(offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.troubled {
		t := c.watch.tracker
		now := t.lock()
		defer t.unlock()
		c.troubled = t.core.Acked(c.core, offset, now)
	}
}
