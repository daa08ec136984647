package core

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// passableFor is how long a cursor may let messages pass on one judgment.
const passableFor = 100 * time.Millisecond

// CursorState follows one subscription through one partition. Its first message needs a reading
// that was begun after it arrived, and so does any whose offset is not above the one before.
// The topic may be a new one with the old name, or a dependency may just have been reset.
type CursorState struct {
	Topic     *WatchedTopic
	Partition int32
	Recipient Recipient

	// latest is the offset of the latest message to arrive. Before the first it is the greatest offset there is.
	latest int64
	// resent is true if that message has come before.
	resent bool
	// arrivals counts the messages that have arrived. A resend is not counted again.
	arrivals uint64
	// notBefore is when a message last needed a fresh reading. No earlier reading counts for the cursor.
	notBefore time.Time

	passable passableRun
	outages  outages
	closed   bool
}

// passableRun is a judgment made ahead of time: the offsets below an end may pass.
// Only an event or the passing of time could make it wrong, so it lapses with either.
type passableRun struct {
	end   int64
	until time.Time
	// events is the caller's count of events at the time of the judgment.
	events uint64
}

// includes reports whether the judgment still stands when a message arrives, and is about that message.
func (r *passableRun) includes(q *reading.Query, events uint64) bool {
	return q.Offset < r.end && events == r.events && q.Since.Before(r.until)
}

// Recipient says who a cursor's messages are held for. It is watermark.Waiter, and only the status and the log read it.
type Recipient struct {
	ConsumerGroup, Handler string
	Fields                 map[string]any
}

// NewCursorState returns a cursor that has seen no message.
func NewCursorState(t *WatchedTopic, partition int32, who Recipient) *CursorState {
	return &CursorState{Topic: t, Partition: partition, Recipient: who, latest: math.MaxInt64}
}

// CloseCursor ends a cursor, and undoes the call of WatchTopic that gave it its topic. A second call does nothing.
func (m *Machine) CloseCursor(c *CursorState, now time.Time) {
	if !c.closed {
		c.close()
		m.UnwatchTopic(c.Topic, now)
	}
}

func (c *CursorState) close() {
	c.closed = true
	c.dropOutages()
}

// Latest returns the offset of the latest message to arrive, and reports whether any has.
func (c *CursorState) Latest() (int64, bool) { return c.latest, !c.notBefore.IsZero() }

// Pass is the fast path for a message that arrives. It fills in the query's NotBefore, and reports
// whether an earlier judgment lets the message go. If it doesn't, call [Machine.Arrive].
//
// Pass touches only the cursor, so it may run beside the machine's methods. In return
// the caller counts events: the count must rise before each Step, Close and Restore.
func (c *CursorState) Pass(q *reading.Query, events uint64) bool {
	q.NotBefore = c.notBefore
	if q.Offset <= c.latest || !c.passable.includes(q, events) {
		return false
	}
	c.latest = q.Offset
	c.arrivals++
	return true
}

// Arrive is the slow path, for a message that [CursorState.Pass] has refused. It completes the query,
// and reports whether every dependency is past the message. The timestamp is the record's, or zero.
func (m *Machine) Arrive(c *CursorState, q *reading.Query, timestamp time.Time, events uint64, now time.Time) bool {
	c.Topic.Report.noteAtGate(c, timestamp, now)
	needsFreshReading := c.advance(q.Offset, m.jitter, now)
	q.Since = cmp.Or(c.outages.stuckSince, now)
	q.NotBefore = c.notBefore
	if needsFreshReading {
		m.demand(c.Topic, *q, now)
	}

	if c.outages.any() || !c.Topic.Passes(*q, now) {
		return false
	}
	c.outages.forgetLacked()
	c.judgeAhead(*q, events, now)
	c.Topic.Report.notePassed(c, q.Offset)
	return true
}

// advance makes an offset the cursor's latest, and reports whether its message needs a fresh reading.
// The offset also tells what became of the message before: it was nacked if it comes again, and else acked.
func (c *CursorState) advance(offset int64, jitter *rand.Rand, now time.Time) (needsFreshReading bool) {
	c.resent = offset == c.latest
	if c.resent {
		c.cameBack(jitter, now)
	} else {
		c.acked(jitter, now)
		c.arrivals++
	}

	needsFreshReading = offset <= c.latest
	if needsFreshReading {
		c.notBefore = now
	}
	c.latest = offset
	c.passable = passableRun{}
	return needsFreshReading
}

// judgeAhead is called when a message has passed. It finds the run of later offsets that Pass may let go.
func (c *CursorState) judgeAhead(q reading.Query, events uint64, now time.Time) {
	end := int64(math.MaxInt64)
	for _, d := range c.Topic.dependencies {
		end = min(end, d.watermark(q.Partition, now), d.nextSkipped(q))
	}

	// If the last offset would pass at the last moment, so does each one before it.
	last := q
	last.Offset = end - 1
	until := now.Add(passableFor)
	if last.Offset > c.latest && c.Topic.Passes(last, until) {
		c.passable = passableRun{end: end, until: until, events: events}
	}
}

// CatchUp returns the query for a caller that waits until the dependencies are past all that their topics have now.
func (m *Machine) CatchUp(t *WatchedTopic, now time.Time) reading.Query {
	q := reading.Query{Offset: reading.None, NotBefore: now, Since: now}
	m.demand(t, q, now)
	return q
}

// demand asks for the fresh readings that a query needs.
func (m *Machine) demand(t *WatchedTopic, q reading.Query, now time.Time) {
	if t.closed {
		return
	}
	for _, d := range t.dependencies {
		d.demand(q, now)
	}
	m.expect(t, q.Partition, now)
}

// expect plans the readings for a message that has to wait. Its partition may be one that the metadata doesn't have yet.
func (m *Machine) expect(t *WatchedTopic, partition int32, now time.Time) {
	m.metadata.Expect(&t.dependencies[0].heldTopic.Topic, partition, now)
	m.planTopic(t, now)
}
