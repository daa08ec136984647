package core

import (
	"cmp"
	"math"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// verdictLasts is how far ahead a cursor is judged.
const verdictLasts = 100 * time.Millisecond

// CursorState follows one subscription through one partition. Its first message, and
// any whose offset is not above the one before, needs a reading begun after it
// arrived: the topic may be a new one with the old name.
type CursorState struct {
	Cover     *WatchedTopic
	Partition int32
	Recipient Recipient

	previous  int64
	arrivals  uint64 // How many messages have arrived. A resend is not another.
	notBefore time.Time
	outages   outages
	resent    bool // The latest message has come before.
	closed    bool

	// A verdict on a run of offsets. Only an event or the passing of time could make it wrong.
	below  int64
	until  time.Time
	events uint64
}

// Recipient says who a cursor's messages are held for. Package watermark documents it.
type Recipient struct {
	ConsumerGroup, Handler string
	Fields                 map[string]any
}

// NewCursorState returns a cursor that has seen no message.
func NewCursorState(c *WatchedTopic, partition int32, who Recipient) *CursorState {
	return &CursorState{Cover: c, Partition: partition, Recipient: who, previous: math.MaxInt64}
}

// CloseCursor undoes the Cover that a cursor was made with. A second call does nothing.
func (t *Machine) CloseCursor(c *CursorState, now time.Time) {
	if !c.closed {
		c.closed = true
		c.dropOutages()
		t.UnwatchTopic(c.Cover, now)
	}
}

// Latest returns the offset of the latest message to arrive, if one has.
func (c *CursorState) Latest() (int64, bool) { return c.previous, !c.notBefore.IsZero() }

// Pass completes the query for a message that arrives, and reports whether the cursor's
// last verdict lets it go. If not, call [Tracker.Arrive]. It touches only the cursor, so
// it may run beside the tracker's methods. events must rise before each Step and Close.
func (c *CursorState) Pass(q *reading.Query, events uint64) bool {
	q.NotBefore = c.notBefore
	if q.Offset <= c.previous || q.Offset >= c.below || c.events != events || !q.Since.Before(c.until) {
		return false
	}
	c.previous = q.Offset
	c.arrivals++
	return true
}

// Arrive is called after a [Cursor.Pass] that was false. It completes the query, and reports
// whether every dependency is past the message. The timestamp is the record's, or zero.
func (t *Machine) Arrive(c *CursorState, q *reading.Query, timestamp time.Time, events uint64, now time.Time) bool {
	t.sight(c, timestamp, now)
	c.resent = q.Offset == c.previous
	if c.resent {
		t.cameBack(c, now)
	} else {
		t.Acked(c, c.previous, now)
		c.arrivals++
	}
	q.Since = cmp.Or(c.outages.stuckSince, now)
	if q.Offset <= c.previous {
		c.notBefore = now
		q.NotBefore = now
		t.demand(c.Cover, *q, now)
	}
	q.NotBefore = c.notBefore
	c.previous = q.Offset
	c.below = 0
	if c.outages.any() || !c.Cover.Passes(*q, now) {
		return false
	}
	c.outages.lacked = nil
	c.passed(q.Offset)
	c.renew(*q, events, now)
	return true
}

// renew is called when a message has passed, and keeps a verdict on those after it.
func (c *CursorState) renew(q reading.Query, events uint64, now time.Time) {
	below := int64(math.MaxInt64)
	for _, d := range c.Cover.dependencies {
		below = min(below, d.watermark(q.Partition, now), d.nextSkipped(q))
	}
	q.Offset = below - 1
	if until := now.Add(verdictLasts); q.Offset > c.previous && c.Cover.Passes(q, until) {
		c.below = below
		c.until = until
		c.events = events
	}
}

// CatchUp returns the query for a caller that waits for all that the cover's topics have now.
func (t *Machine) CatchUp(c *WatchedTopic, now time.Time) reading.Query {
	q := reading.Query{Offset: reading.None, NotBefore: now, Since: now}
	t.demand(c, q, now)
	return q
}

// demand asks for the fresh readings that a query needs.
func (t *Machine) demand(c *WatchedTopic, q reading.Query, now time.Time) {
	if !c.closed {
		for _, d := range c.dependencies {
			d.demand(q, now)
		}
		t.expect(c, q, now)
	}
}

// expect is called when a message has to wait.
func (t *Machine) expect(c *WatchedTopic, q reading.Query, now time.Time) {
	t.metadata.Expect(&c.dependencies[0].held.Topic, q.Partition, now)
	t.planCover(c, now)
}
