package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Message is a message that may have to wait. Its caller judges it with
// [Tracker.Release] at first, whenever it is woken, and at WakeAt.
type Message struct {
	reading.Query

	Cursor *CursorState
	HeldAt time.Time // HeldAt is zero until the message has been held.
	WakeAt time.Time // WakeAt is when a pause ends or it may go for its age, or else zero.

	cover     *WatchedTopic
	timestamp time.Time
	heldIn    []reading.Condition // heldIn has the state in which each dependency holds it, or "" if it doesn't.
	waitsFor  int                 // waitsFor counts the dependencies that it waits for.
	blocker   int                 // blocker is the last dependency to hold it.
	verdict   reading.Verdict     // verdict is the blocker's, when it last held.
}

// NewMessage returns a hold for a message that has arrived. The timestamp is the record's, or zero.
func NewMessage(c *CursorState, q reading.Query, timestamp time.Time) *Message {
	return &Message{Query: q, Cursor: c, cover: c.Cover, timestamp: timestamp, heldIn: make([]reading.Condition, len(c.Cover.dependencies))}
}

func known(timestamp time.Time) bool { return timestamp.UnixMilli() > 0 }

// Closed reports whether the message is held because its watch or tracker is closed.
func (h *Message) Closed() bool { return h.verdict.State == reading.Closed }

// Release reports whether a message may go, which ends its hold. If it goes early, the first result says why.
func (t *Machine) Release(h *Message, now time.Time) (*EarlyRelease, bool) {
	t.sight(h.Cursor, h.timestamp, now)
	if !h.judge(now) {
		early := h.early(now)
		h.Cursor.outages.released(h, early)
		if early == nil {
			h.Cursor.passed(h.Offset)
		}
		t.end(h, true, now)
		return early, true
	}
	if c := h.cover; h.HeldAt.IsZero() {
		h.HeldAt = now
		c.holds[h.Partition] = append(c.holds[h.Partition], h)
		h.Cursor.outages.try = nil
		if known(h.timestamp) {
			t.followRetention(c, h.retentionDue())
		}
	}
	t.expect(h.cover, h.Query, now)
	return nil, false
}

// GiveUp ends a hold whose message doesn't go.
func (t *Machine) GiveUp(h *Message, now time.Time) {
	h.Cursor.dropOutages()
	t.end(h, false, now)
}

func (t *Machine) end(h *Message, released bool, now time.Time) {
	c := h.cover
	for i := range h.heldIn {
		h.wait(i, "", now)
	}
	if !h.HeldAt.IsZero() {
		c.holds[h.Partition] = without(c.holds[h.Partition], h)
		if len(c.holds[h.Partition]) == 0 {
			delete(c.holds, h.Partition)
		}
		c.reportEnd(h, released, now)
	}
	t.endIfUnused(c, now)
}

// judge reports whether the message is held, and has it wait for each dependency that holds it.
func (h *Message) judge(now time.Time) (held bool) {
	var unread, final bool
	h.WakeAt = time.Time{}
	for i, d := range h.cover.dependencies {
		v := h.cover.judge(d, h.Query, now)
		holds := h.cover.holdsIn(d, v.State, now)
		if holds {
			h.wait(i, v.State, now)
		} else {
			h.wait(i, "", now)
		}
		if g := h.Cursor.outages.pausing(d, now); g != nil && (g.binding || !h.cover.waives(d, now)) {
			g.explain(d, &v)
			h.wakeBy(g.until)
			holds = true
			final = final || g.binding
		}
		if !holds {
			continue
		}
		if !held || v.Worse(&h.verdict) {
			h.blocker = i
			h.verdict = v
		}
		held = true
		unread = unread || v.State == reading.Unread
		final = final || v.State.Final()
	}

	if limit := h.cover.watch.staleAfter; held && limit > 0 && !final {
		from := h.Since
		// An old message still waits for its first reading, or it would go early for nothing.
		if !unread && known(h.timestamp) {
			from = pace.Earliest(from, h.timestamp)
		}
		h.wakeBy(from.Add(limit))
		held = now.Before(from.Add(limit))
	}
	return held
}

func (h *Message) wakeBy(at time.Time) { h.WakeAt = pace.Earliest(cmp.Or(h.WakeAt, at), at) }

// waits reports whether readings could end a hold in this state.
func waits(state reading.Condition) bool { return state != "" && !state.Final() }

func (h *Message) wait(i int, state reading.Condition, now time.Time) {
	if was := h.heldIn[i]; waits(was) != waits(state) {
		delta := +1
		if waits(was) {
			delta = -1
		}
		h.waitsFor += delta
		h.cover.dependencies[i].wait(h.Partition, delta, now)
	}
	if first := h.cover.dependencies[i].first; first != nil && waits(state) {
		first.AwaitRecord(h.Partition, h.Offset, now)
	}
	h.cover.Reports[i].moved(h.heldIn[i], state)
	h.heldIn[i] = state
}

// refresh is called after news of one dependency, and reports whether the caller has to be woken.
func (h *Message) refresh(i int, now time.Time) bool {
	was := h.heldIn[i]
	if !waits(was) {
		return false
	}
	state := h.cover.dependencies[i].judge(h.Query, now).State
	switch {
	case state == was:
		return false
	case h.waitsFor <= 2 || !h.WakeAt.IsZero() && (was == reading.Unread || state == reading.Unread) || state.Final():
		return h.rejudge(now)
	case state == reading.Clear:
		state = ""
	}
	// Others still hold it, and judging them all each time would cost the square of their number.
	h.wait(i, state, now)
	return false
}

// rejudge reports whether the caller has to be woken.
func (h *Message) rejudge(now time.Time) bool {
	wakeAt := h.WakeAt
	return !h.judge(now) || !h.WakeAt.Equal(wakeAt) || h.Closed()
}

// Reason says what lets a message go early. Where its dependencies differ, the first of these counts.
type Reason int

// The reasons.
const (
	Stale Reason = iota
	Waived
	Skipped
	Unproven
)

// EarlyRelease describes a message that goes before its dependencies are known to be past it, or that one has skipped.
type EarlyRelease struct {
	Reason Reason
	// Behind starts with a dependency that has that reason.
	Behind []DependencyStatus

	query reading.Query
}

// CanRecheck reports whether a later check of the message could fare better. It can't once every dependency has committed past it.
func (e *EarlyRelease) CanRecheck() bool { return e.Reason == Stale || e.Reason == Waived }

// early returns nil if every dependency is past the message.
func (h *Message) early(now time.Time) (early *EarlyRelease) {
	for i, d := range h.cover.dependencies {
		v := h.cover.judge(d, h.Query, now)
		reason := Stale
		if h.cover.waives(d, now) {
			reason = Waived
			if v.State == reading.Unread {
				// No fresh reading is waited for, so the latest must tell whether the message is early.
				v = h.cover.judge(d, reading.Query{Partition: h.Partition, Offset: h.Offset, Since: h.Since}, now)
			}
		}
		h.bypassed(d, now).explain(d, &v)
		if v.State == reading.Clear {
			skip := d.skipped(h.Query)
			if skip == nil {
				continue
			}
			v = skip.Verdict()
			reason = reasonFor(*skip)
		}
		if early == nil {
			early = &EarlyRelease{Reason: reason, query: h.Query}
		}
		place := len(early.Behind)
		if reason < early.Reason {
			place = 0
			early.Reason = reason
		}
		early.Behind = slices.Insert(early.Behind, place, h.cover.Reports[i].standing(v, h.Partition, nil, now))
	}
	return early
}
