package core

import (
	"slices"
	"time"
)

// Cover has a watch cover a topic until a matching Uncover. If it does so already, the dependencies are those that it has.
func (t *Tracker) Cover(w *Watch, topic string, dependencies []Dependency, now time.Time) *Cover {
	c := w.covers[topic]
	if c == nil {
		c = &Cover{Topic: topic, holds: map[int32][]*Hold{}}
		for _, spec := range dependencies {
			d := t.dependency(spec, now)
			if !slices.Contains(t.covers[d], c) {
				c.Watched = append(c.Watched, &Watched{dependency: d, rules: &w.rules, overtaken: map[int32]Query{}})
				t.attach(c, d, now)
			}
		}
		c.retention = t.topics[c.Watched[0].dependency.held.name].retention
		w.add(c)
		if w.closed {
			t.closeCover(c, now)
		}
	}
	c.users.use(+1)
	return c
}

// Uncover undoes one Cover.
func (t *Tracker) Uncover(w *Watch, c *Cover, now time.Time) {
	c.users.use(-1)
	t.endIfUnused(w, c, now)
}

func (t *Tracker) endIfUnused(w *Watch, c *Cover, now time.Time) {
	if !c.inUse() {
		t.closeCover(c, now)
		w.drop(c)
	}
}

// Close stops a watch's readings. From then on it holds every message, waived or not.
func (t *Tracker) Close(w *Watch, now time.Time) {
	w.close()
	for _, c := range w.Covers() {
		t.closeCover(c, now)
	}
}

func (t *Tracker) closeCover(c *Cover, now time.Time) {
	if c.Closed() {
		return
	}
	for _, w := range c.Watched {
		w.close(c.Holding())
		t.detach(c, w.dependency, now)
	}
	t.ready.Wake = c.rejudge(t.ready.Wake, now)
}

// Waive stops or starts a group's holding of the watch's messages, and reports whether that is a change.
func (t *Tracker) Waive(w *Watch, group string, waived bool, now time.Time) bool {
	switched := w.rules.waive(group, waived)
	for _, c := range w.Covers() {
		t.rejudge(c, now)
	}
	return switched
}

func (t *Tracker) rejudge(c *Cover, now time.Time) {
	t.ready.Wake = c.rejudge(t.ready.Wake, now)
	t.planCover(c, now)
}

// Arrive follows a [Cursor.Pass] that was false, and reports whether every dependency is past the message.
func (t *Tracker) Arrive(c *Cover, cursor *Cursor, q *Query, events uint64, now time.Time) bool {
	if cursor.arrive(q, now) {
		t.demand(c, *q, now)
	}
	if !c.Passes(*q, now) {
		return false
	}
	cursor.renew(c, *q, events, now)
	return true
}

// CatchUp returns the query for a caller that waits for all that the cover's topics have now.
func (t *Tracker) CatchUp(c *Cover, now time.Time) Query {
	q := Query{Offset: t.callers, NotBefore: now, Since: now}
	t.callers++
	t.demand(c, q, now)
	return q
}

func (t *Tracker) demand(c *Cover, q Query, now time.Time) {
	if c.Closed() {
		return
	}
	for _, w := range c.Watched {
		w.dependency.demand(q, now)
	}
	t.expect(c, q, now)
}

// expect follows a message that has to wait.
func (t *Tracker) expect(c *Cover, q Query, now time.Time) {
	t.metadata.expect(c.Watched[0].dependency.held, q.Partition, now)
	t.planCover(c, now)
}

// Release reports whether a message may go, which ends its hold. If it goes early, the first result says why.
func (t *Tracker) Release(w *Watch, c *Cover, h *Hold, now time.Time) (*Early, bool) {
	if first := h.HeldAt.IsZero(); h.judge(now) {
		if first {
			c.hold(h)
		}
		t.plan(c.retention, now)
		t.expect(c, h.Query, now)
		return nil, false
	}
	early := h.early(now)
	t.end(w, c, h, true, now)
	return early, true
}

// GiveUp ends a hold whose message doesn't go.
func (t *Tracker) GiveUp(w *Watch, c *Cover, h *Hold, now time.Time) { t.end(w, c, h, false, now) }

func (t *Tracker) end(w *Watch, c *Cover, h *Hold, released bool, now time.Time) {
	h.end(released, now)
	c.drop(h)
	t.endIfUnused(w, c, now)
}
