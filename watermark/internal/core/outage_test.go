package core_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// handled is a rig with one cursor, behind a group that has committed all there is.
type handled struct {
	direct

	cursor *core.Cursor
	offset int64
}

func newHandled(staleAfter time.Duration, groups ...string) *handled {
	return newHandledAt(rigEnd, staleAfter, groups...)
}

func newHandledAt(commit int64, staleAfter time.Duration, groups ...string) *handled {
	r := newRig()
	r.staleAfter = staleAfter
	h := &handled{direct: direct{r, r.gate(groups...)}}
	for _, group := range groups {
		r.commits[group][0] = commit
	}
	h.cursor = core.NewCursor(r.Cover(h.g.watch, rigTopic, nil, r.tick()), 0, core.Waiter{})
	r.run(time.Second)
	return h
}

// deliver has a message arrive, and waits as the shell does: it judges the message only when it is woken or due.
func (h *handled) deliver(offset int64, each ...func()) (early *core.Early, heldFor time.Duration) {
	h.offset = offset
	q, arrived := reading.Query{Offset: offset, Since: h.tick()}, h.now
	if h.cursor.Pass(&q, h.events) || h.Arrive(h.cursor, &q, time.Time{}, h.events, h.now) {
		return nil, 0
	}
	hold := core.NewHold(h.cursor, q, time.Time{})
	for h.woken[hold] = true; h.now.Sub(arrived) < time.Minute; h.run(time.Millisecond) {
		if h.woken[hold] || !hold.WakeAt.IsZero() && !h.now.Before(hold.WakeAt) {
			delete(h.woken, hold)
			if early, released := h.Release(hold, h.tick()); released {
				if early != nil {
					early.Gone(true, h.now)
				}
				return early, h.now.Sub(arrived)
			}
		}
		for _, f := range each {
			f()
		}
	}
	panic("the message is never released")
}

func (h *handled) fail(t *testing.T, group string) {
	t.Helper()
	require.NoError(t, h.cursor.Unavailable(h.offset, group, errInjected))
}

func (h *handled) shown() core.Standing {
	return h.g.Reports[0].Current(0, slices.Collect(h.g.Held), h.now)
}

func TestAReportHoldsForAPauseThatDoubles(t *testing.T) {
	h := newHandled(0, "graph")
	h.deliver(0)
	h.deliver(1)
	var since time.Time
	unbroken := func() {
		s := h.shown()
		require.Equal(t, reading.Unavailable, s.State)
		require.ErrorIs(t, s.Err, errInjected)
		since = cmp.Or(since, s.Holding.Since)
		require.Equal(t, since, s.Holding.Since)
		require.Len(t, slices.Collect(h.g.Held), 1)
	}
	for _, millis := range []float64{100, 200, 400, 800, 1600, 3200, 5000, 5000} {
		h.fail(t, "graph")
		early, heldFor := h.deliver(1, unbroken)
		require.Nil(t, early)
		require.InEpsilon(t, millis*0.9, heldFor.Milliseconds(), 0.13)
		h.run(20 * time.Second) // The try takes long to fail.
		unbroken()
	}
	releasable, _ := h.cursor.Backlog(1, h.now)
	require.Zero(t, releasable, "more instances would not help")
	require.Equal(t, reading.Clear, h.g.Reports[0].Judge(reading.Query{Offset: 1}, h.now).State, "another cursor finds out for itself")

	h.cursor.Acked(1)
	require.Equal(t, reading.Clear, h.shown().State)
	h.deliver(2)
	h.fail(t, "graph")
	_, heldFor := h.deliver(2)
	require.Less(t, heldFor, 110*time.Millisecond, "the next outage starts anew")
}

func TestAReportCountsOnlyIfTheMessageComesBack(t *testing.T) {
	h := newHandled(0, "graph")
	h.deliver(0)
	h.fail(t, "graph")
	_, heldFor := h.deliver(1)
	require.Zero(t, heldFor)

	h.fail(t, "graph")
	h.cursor.Acked(1)
	require.NoError(t, h.cursor.Unavailable(0, "graph", nil))
	_, heldFor = h.deliver(1)
	require.Less(t, heldFor, 50*time.Millisecond)
	require.ErrorContains(t, h.cursor.Unavailable(1, "grpah", nil), `"grpah" is not a dependency`)
}

func TestAPauseIsLiftedLikeAnyHold(t *testing.T) {
	for _, stale := range []bool{false, true} {
		h := newHandled(map[bool]time.Duration{true: 20 * time.Millisecond}[stale], "first", "graph")
		h.deliver(0)
		h.Waive(h.g.watch, "first", !stale, h.tick())
		h.fail(t, "graph")
		for offset := range int64(3) {
			early, heldFor := h.deliver(offset)
			require.Less(t, heldFor, 25*time.Millisecond)
			require.Equal(t, stale, early.Reason == core.Stale)
			require.Equal(t, reading.Unavailable, early.Behind[0].State)
			require.Equal(t, "graph", early.Behind[0].Stage.Group)
			require.False(t, early.Behind[0].Overtaken, "it has committed past the message")
		}
		h.cursor.Acked(2)
		require.Equal(t, reading.Unavailable, h.shown().State, "an early message tries nothing")
		require.Nil(t, h.shown().Holding)

		h.run(100 * time.Millisecond)
		early, _ := h.deliver(3)
		require.Nil(t, early, "the try")
		early, heldFor := h.deliver(4)
		require.Nil(t, early)
		require.Zero(t, heldFor)
		require.Equal(t, reading.Clear, h.shown().State)
	}
}

func TestAnEarlyMessageThatIsReportedWaitsOutItsPause(t *testing.T) {
	h := newHandled(time.Millisecond, "graph")
	h.Waive(h.g.watch, "graph", true, h.tick())
	for i, least := range []time.Duration{0, 80, 160, 320} {
		early, heldFor := h.deliver(rigEnd, func() { require.NotNil(t, h.shown().Holding) })
		require.NotNil(t, early, i)
		require.GreaterOrEqual(t, heldFor, least*time.Millisecond)
		h.fail(t, "graph")
	}
}

// Under a waiver most messages may go early for being ahead of the group. That must not bring the pauses back to the shortest.
func TestPausesGoOnGrowingBetweenMessagesThatAreAhead(t *testing.T) {
	h := newHandledAt(0, 0, "graph")
	h.end.Offset = 1 << 19
	h.Waive(h.g.watch, "graph", true, h.tick())
	failed := 0
	for offset := range int64(1000) {
		if offset%10 == 0 {
			h.commits["graph"][0] = offset + 5
			h.deliver(offset - min(offset, 1)) // A resend, which has the group read again.
		}
		h.run(10 * time.Millisecond)
		if early, _ := h.deliver(offset); early == nil {
			failed++
			h.fail(t, "graph")
			early, _ = h.deliver(offset)
			require.NotNil(t, early)
		}
	}
	require.InDelta(t, 7, failed, 2, "in 10 s")
}

func TestAnOutageEndsWithItsCursorOrItsMessage(t *testing.T) {
	for name, end := range map[string]func(*handled){
		"closed": func(h *handled) { h.CloseCursor(h.cursor, h.tick()) },
		"given up": func(h *handled) {
			h.GiveUp(core.NewHold(h.cursor, reading.Query{}, time.Time{}), h.tick())
		},
	} {
		h := newHandled(0, "graph")
		h.deliver(0)
		h.fail(t, "graph")
		h.deliver(0)
		end(h)
		require.Equal(t, reading.Clear, h.shown().State, name)
		require.Empty(t, slices.Collect(h.g.Held), name)
	}
}
