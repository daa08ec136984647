package core

import (
	"math"
	"time"
)

// verdictLasts is how far ahead a cursor is judged.
const verdictLasts = 100 * time.Millisecond

// Cursor follows one subscription through one partition. Its first message, and
// any whose offset is not above the one before, needs a reading begun after it
// arrived: the topic may be a new one with the old name.
type Cursor struct {
	partition int32
	previous  int64
	notBefore time.Time

	// A verdict on a run of offsets. Only an event or the passing of time could make it wrong.
	below  int64
	until  time.Time
	events uint64
}

// NewCursor returns a cursor that has seen no message.
func NewCursor(partition int32) Cursor { return Cursor{partition: partition, previous: math.MaxInt64} }

// Latest returns the offset of the latest message to arrive, if one has.
func (c *Cursor) Latest() (int64, bool) { return c.previous, !c.notBefore.IsZero() }

// Pass completes the query for a message that arrives, and reports whether the cursor's
// last verdict lets it go. If not, call [Tracker.Arrive]. It touches only the cursor, so
// it may run beside the tracker's methods. events must rise before each Step and Close.
func (c *Cursor) Pass(q *Query, events uint64) bool {
	q.NotBefore = c.notBefore
	if q.Offset <= c.previous || q.Offset >= c.below || c.events != events || !q.Since.Before(c.until) {
		return false
	}
	c.previous = q.Offset
	return true
}

// arrive completes the query, and reports whether it needs a fresh reading.
func (c *Cursor) arrive(q *Query, now time.Time) (fresh bool) {
	if fresh = q.Offset <= c.previous; fresh {
		c.notBefore = now
	}
	q.NotBefore, q.Since = c.notBefore, now
	c.previous, c.below = q.Offset, 0
	return fresh
}

// renew follows a message that passed, with a verdict on those after it.
func (c *Cursor) renew(cover *Cover, q Query, events uint64, now time.Time) {
	q.Offset = cover.watermark(c.partition, now) - 1
	if until := now.Add(verdictLasts); q.Offset > c.previous && cover.Passes(q, until) {
		c.below, c.until, c.events = q.Offset+1, until, events
	}
}
