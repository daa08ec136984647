package core

import (
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// Hold is a message that may have to wait. Its caller judges it with
// [Tracker.Release] at first, whenever it is woken, and at StaleAt.
type Hold struct {
	Query

	HeldAt  time.Time // Zero until it has been held.
	StaleAt time.Time // When it may go for its age, or zero.

	timestamp time.Time
	watched   []*Watched
	heldIn    []State // The state in which each of those holds it, or "" if it doesn't.
	waitsFor  int     // How many of them it waits for.
	blocker   *Watched
	verdict   Verdict // The blocker's, when it last held.
}

// NewHold returns a hold for a message of a covered topic. The timestamp is the record's, or zero.
func NewHold(c *Cover, q Query, timestamp time.Time) *Hold {
	return &Hold{Query: q, timestamp: timestamp, watched: c.Watched, heldIn: make([]State, len(c.Watched))}
}

func (h *Hold) hasTimestamp() bool { return h.timestamp.UnixMilli() > 0 }

// Closed reports whether the message is held because its watch or tracker is closed.
func (h *Hold) Closed() bool { return h.verdict.State == Closed }

// Blocker returns the last dependency to hold the message, as it stood then.
func (h *Hold) Blocker(now time.Time) Standing {
	return h.blocker.Standing(h.verdict, h.Partition, h, now)
}

// judge reports whether the message is held, and has it wait for each dependency that holds it.
func (h *Hold) judge(now time.Time) (held bool) {
	var unread, final bool
	for i, w := range h.watched {
		v := w.Judge(h.Query, now)
		if !w.Holds(&v, now) {
			h.wait(i, "", now)
			continue
		}
		h.wait(i, v.State, now)
		if !held || v.Worse(&h.verdict) {
			h.blocker, h.verdict = w, v
		}
		held, unread, final = true, unread || v.State == Unread, final || v.State.Final()
	}

	h.StaleAt = time.Time{}
	if limit := h.watched[0].rules.staleAfter; held && limit > 0 && !final {
		from := h.Since
		// An old message still waits for its first reading, or it would go early for nothing.
		if !unread && h.hasTimestamp() {
			from = earliest(from, h.timestamp)
		}
		h.StaleAt = from.Add(limit)
		held = now.Before(h.StaleAt)
	}
	if held && h.HeldAt.IsZero() {
		h.HeldAt = now
	}
	return held
}

// waits reports whether readings could end a hold in this state.
func waits(state State) bool { return state != "" && !state.Final() }

func (h *Hold) wait(i int, state State, now time.Time) {
	switch was := h.heldIn[i]; {
	case !waits(was) && waits(state):
		h.waitsFor++
		h.watched[i].dependency.wait(h.Partition, +1, now)
	case waits(was) && !waits(state):
		h.waitsFor--
		h.watched[i].dependency.wait(h.Partition, -1, now)
	}
	h.heldIn[i] = state
}

// refresh follows news of one dependency, and reports whether the caller has to be woken.
func (h *Hold) refresh(i int, now time.Time) bool {
	was, w := h.heldIn[i], h.watched[i]
	if !waits(was) {
		return false
	}
	state := w.dependency.judge(h.Query, now).State
	switch {
	case state == was:
		return false
	case h.waitsFor <= 2 || !h.StaleAt.IsZero() && (was == Unread || state == Unread) || state.Final():
		return h.rejudge(now)
	case state == Clear:
		state = ""
	}
	// Others still hold it, and judging them all each time would cost the square of their number.
	h.wait(i, state, now)
	return false
}

// rejudge reports whether the caller has to be woken.
func (h *Hold) rejudge(now time.Time) bool {
	staleAt := h.StaleAt
	return !h.judge(now) || !h.StaleAt.Equal(staleAt) || h.Closed()
}

// Early describes a message that goes before its dependencies are known to be past it.
type Early struct {
	// Stale means that not all of them are waived. Behind then starts with one that isn't.
	Stale  bool
	Behind []Standing

	query   Query
	watched []*Watched // Those of Behind.
}

// Gone notes that the message has gone. The first time, it counts for the first dependency behind it.
func (e *Early) Gone(first bool) {
	for i, w := range e.watched {
		w.overtake(e.query)
		e.Behind[i].Overtaken = true
	}
	if first {
		e.watched[0].Totals.countEarly(e.Stale)
	}
}

// early returns nil if every dependency is past the message.
func (h *Hold) early(now time.Time) *Early {
	var early *Early
	for _, w := range h.watched {
		v, waived := w.Judge(h.Query, now), w.Waived(now)
		if waived && v.State == Unread {
			// No fresh reading is waited for, so the latest must tell whether the message is early.
			v = w.Judge(Query{Partition: h.Partition, Offset: h.Offset, Since: h.Since}, now)
		}
		if v.State == Clear {
			continue
		}
		if early == nil {
			early = &Early{query: h.Query}
		}
		place := len(early.Behind)
		if !waived && !early.Stale {
			place, early.Stale = 0, true
		}
		early.watched = slices.Insert(early.watched, place, w)
		early.Behind = slices.Insert(early.Behind, place, w.Standing(v, h.Partition, nil, now))
	}
	return early
}

func (h *Hold) end(released bool, now time.Time) {
	for i, w := range h.watched {
		h.wait(i, "", now)
		if !h.HeldAt.IsZero() {
			w.holdEnded(released)
		}
	}
	if !h.HeldAt.IsZero() {
		h.blocker.Totals.countHold(now.Sub(h.HeldAt))
	}
}
