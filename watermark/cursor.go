package watermark

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/driver"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Cursor follows one subscription through one partition. Its first message, and
// any whose offset is not above the one before, waits for a reading begun after
// it arrived: the topic may be a new one with the old name.
type Cursor struct {
	driver   *driver.Driver
	watch    *Watch
	replaced <-chan struct{}
	// releases counts the deliveries that have gone. Each cursor has its own count,
	// so that the messages of different partitions write to no shared memory.
	releases atomic.Uint64

	// mu is all that the fast path takes. Where the driver's lock is needed too, mu is taken first.
	mu    sync.Mutex
	state *core.CursorState
	// inOutage is true if the cursor may have a report or an outage. While it is false, an ack needn't take the driver's lock.
	inOutage bool
}

// Waiter says who a cursor's messages are held for.
type Waiter struct {
	// ConsumerGroup and Handler show in the status and the log. Either may be empty.
	ConsumerGroup, Handler string
	// Fields show in the log alone, and may be nil.
	Fields watermill.LogFields
}

// Close ends the cursor. Call it after the cursor's last message. A second call does nothing.
func (c *Cursor) Close() {
	now := c.driver.Lock()
	defer c.driver.Unlock()
	c.watch.cursors.remove(c)
	c.driver.Machine.CloseCursor(c.state, now)
}

// Replaced returns a channel that closes when the topic is found to have been
// deleted and created again since the cursor was made, which takes Kafka 2.8.
// Drop what was fetched until then: the new topic's commits say nothing of it.
func (c *Cursor) Replaced() <-chan struct{} { return c.replaced }

// ArriveAt notes a message, and reports whether every dependency is past it. If
// not, or if the message can't be handed over at once, call [Delivery.Wait].
// The timestamp is the record's, or zero. It gives the status the age of a message that isn't held.
func (c *Cursor) ArriveAt(offset int64, timestamp time.Time) (d Delivery, passed bool) {
	d.cursor = c
	d.query.Partition = c.state.Partition
	d.query.Offset = offset
	if c.state.Partition < 0 || offset < 0 {
		return d, false // Wait gives the error.
	}

	c.mu.Lock()
	d.query.Since = time.Now()
	passed = c.state.Pass(&d.query, c.driver.Events())
	if !passed {
		passed = c.judge(&d.query, timestamp)
	}
	c.mu.Unlock()
	if passed {
		d.countRelease()
	}
	return d, passed
}

// Pass is the cheapest part of ArriveAt. If it returns true, the message must be handed over
// at once. If it returns false, it has noted nothing, and the caller goes on to ArriveAt.
func (c *Cursor) Pass(offset int64) bool {
	c.mu.Lock()
	q := reading.Query{Offset: offset, Since: time.Now()}
	passed := c.state.Pass(&q, c.driver.Events())
	c.mu.Unlock()
	if passed {
		c.releases.Add(1)
	}
	return passed
}

// judge is the slow path of ArriveAt, under the driver's lock.
func (c *Cursor) judge(q *reading.Query, timestamp time.Time) (passed bool) {
	now := c.driver.Lock()
	defer c.driver.Unlock()
	return c.driver.Machine.Arrive(c.state, q, timestamp, c.driver.Events(), now)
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
		// Only the text is kept, since no code of the caller's may run under the lock.
		cause = fmt.Errorf("%.1000s", cause.Error())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.driver.Lock()
	defer c.driver.Unlock()
	c.inOutage = true
	return c.driver.Machine.Unavailable(c.state, offset, group, cause, now)
}

// Acked reports that the message at an offset was handled. After a pause, that ends [StateUnavailable].
// The arrival of another offset says the same, so the call matters only where no other message comes.
func (c *Cursor) Acked(offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.inOutage {
		return
	}
	now := c.driver.Lock()
	defer c.driver.Unlock()
	c.inOutage = c.driver.Machine.Acked(c.state, offset, now)
}
