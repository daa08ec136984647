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

	cursor *core.CursorState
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
	h.cursor = core.NewCursorState(r.WatchTopic(h.g.watch, rigTopic, nil, r.tick()), 0, core.Recipient{})
	r.run(time.Second)
	return h
}

// deliver has a message arrive, and waits as the shell does: it judges the message only when it is woken or due.
func (h *handled) deliver(offset int64, each ...func()) (early *core.EarlyRelease, heldFor time.Duration) {
	h.offset = offset
	q, arrived := reading.Query{Offset: offset, Since: h.tick()}, h.now
	if h.cursor.Pass(&q, h.events) || h.Arrive(h.cursor, &q, time.Time{}, h.events, h.now) {
		return nil, 0
	}
	hold := core.NewMessage(h.cursor, q, time.Time{})
	for h.woken[hold] = true; h.now.Sub(arrived) < time.Minute; h.run(time.Millisecond) {
		if h.woken[hold] || !hold.WakeAt.IsZero() && !h.now.Before(hold.WakeAt) {
			delete(h.woken, hold)
			if early, released := h.Release(hold, h.tick()); released {
				if early != nil {
					early.NoteGone(true, h.now)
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
	require.NoError(t, h.Unavailable(h.cursor, h.offset, group, errInjected, h.tick()))
}

func (h *handled) shown() core.DependencyStatus {
	return h.g.Report.Dependencies[0].Current(0, slices.Collect(h.g.Report.Held), h.now)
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
		require.Len(t, slices.Collect(h.g.Report.Held), 1)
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
	require.Equal(t, reading.Clear, h.g.Report.Dependencies[0].Judge(reading.Query{Offset: 1}, h.now).State, "another cursor finds out for itself")

	h.Acked(h.cursor, 1, h.tick())
	require.Equal(t, reading.Clear, h.shown().State)
	h.deliver(2)
	h.fail(t, "graph")
	_, heldFor := h.deliver(2)
	require.Less(t, heldFor, 110*time.Millisecond, "the next outage starts anew")
}

func TestOneMessageThatIsReportedAndThenAckedCostsNothing(t *testing.T) {
	h := newHandled(0, "graph")
	h.deliver(0)
	h.fail(t, "graph")
	_, heldFor := h.deliver(1)
	require.Zero(t, heldFor)
	require.Equal(t, reading.Clear, h.shown().State)

	h.deliver(2)
	h.fail(t, "graph")
	h.Acked(h.cursor, 2, h.tick())
	require.NoError(t, h.Unavailable(h.cursor, 0, "graph", nil, h.tick()), "it is not the latest, and is ignored")
	_, heldFor = h.deliver(2)
	require.Less(t, heldFor, 50*time.Millisecond)
	require.ErrorContains(t, h.Unavailable(h.cursor, 1, "grpah", nil, h.tick()), `"grpah" is not a dependency`)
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
		h.Acked(h.cursor, 2, h.tick())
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
			h.GiveUp(core.NewMessage(h.cursor, reading.Query{}, time.Time{}), h.tick())
		},
	} {
		h := newHandled(0, "graph")
		h.deliver(0)
		h.fail(t, "graph")
		h.deliver(0)
		end(h)
		require.Equal(t, reading.Clear, h.shown().State, name)
		require.Empty(t, slices.Collect(h.g.Report.Held), name)
	}
}

func TestMessagesInARowThatAreReportedAndThenAckedAreAnOutage(t *testing.T) {
	h := newHandled(0, "graph")
	for offset, millis := range []float64{0, 0, 100, 200, 400, 800} {
		_, heldFor := h.deliver(int64(offset), func() {
			if offset > 1 {
				require.Equal(t, reading.Unavailable, h.shown().State)
			}
		})
		require.InDelta(t, millis*0.9, heldFor.Milliseconds(), millis*0.1+10, "offset %d", offset)
		h.fail(t, "graph")
	}
	h.deliver(6)
	h.Acked(h.cursor, 6, h.tick())
	require.Equal(t, reading.Clear, h.shown().State)
}

func TestAReportShowsAtOnceAndIsForgottenWhenTheMessageFailsWithNone(t *testing.T) {
	h := newHandled(0, "graph")
	h.deliver(0)
	h.fail(t, "graph")
	reportedAt := h.now
	h.run(15 * time.Second) // A Retry inside the gate keeps the message.
	require.Equal(t, reading.Unavailable, h.shown().State)
	require.Equal(t, reportedAt, h.shown().Holding.Since)

	h.deliver(0)
	require.Equal(t, reading.Unavailable, h.shown().State)
	h.deliver(0)
	require.Equal(t, reading.Clear, h.shown().State)
	require.Empty(t, slices.Collect(h.g.Report.Held))
}

// lacking returns the groups that a message went early for.
func lacking(early *core.EarlyRelease) (groups []string) {
	if early == nil {
		return nil
	}
	for _, s := range early.Behind {
		groups = append(groups, s.Stage.Group)
	}
	return groups
}

func TestAMessageStaysEarlyForEachGroupThatItWasReportedFor(t *testing.T) {
	for name, staleAfter := range map[string]time.Duration{"waived": 0, "stale": 20 * time.Millisecond} {
		h := newHandled(staleAfter, "graph", "aggregates")
		h.g = h.gateOn(h.gate("graph").Report.Dependencies[0].Spec(), h.gate("aggregates").Report.Dependencies[0].Spec())
		h.cursor = core.NewCursorState(h.g.WatchedTopic, 0, core.Recipient{})
		h.run(time.Second)
		h.Waive(h.g.watch, "graph", name == "waived", h.tick())
		h.Waive(h.g.watch, "aggregates", name == "waived", h.tick())
		h.deliver(0)
		var early *core.EarlyRelease
		for _, group := range []string{"graph", "aggregates"} {
			h.run(6 * time.Second) // The call hangs for longer than any pause.
			h.fail(t, group)
			early, _ = h.deliver(0)
		}
		require.ElementsMatch(t, []string{"graph", "aggregates"}, lacking(early), name)
	}
}

// An open circuit breaker fails each delivery with no report, and lets one through a minute later.
func TestAWaiverStillAppliesToAMessageWhoseReportIsForgotten(t *testing.T) {
	h := newHandled(0, "graph")
	h.deliver(0)
	h.fail(t, "graph")
	h.deliver(0)
	h.deliver(0)
	h.run(time.Minute)
	h.Waive(h.g.watch, "graph", true, h.tick())
	early, _ := h.deliver(0)
	require.Equal(t, []string{"graph"}, lacking(early))

	early, _ = h.deliver(1)
	require.Nil(t, early, "a later message is the try")
}

func TestUnderAWaiverRareCallsFailNoMoreOftenThanConstantOnes(t *testing.T) {
	failedCalls := func(oneIn int64) (failed int) {
		h := newHandled(0, "graph")
		h.Waive(h.g.watch, "graph", true, h.tick())
		for offset := range int64(rigEnd) {
			h.run(100 * time.Millisecond)
			early, _ := h.deliver(offset)
			if early == nil && offset%oneIn == 0 {
				failed++
				h.fail(t, "graph")
				h.deliver(offset)
			}
		}
		return failed
	}
	require.LessOrEqual(t, failedCalls(5), failedCalls(1))
}

func TestWithNoWaiverARareFailureCostsTheShortestPause(t *testing.T) {
	h := newHandled(0, "graph")
	for offset := range int64(10) {
		h.deliver(offset)
		h.fail(t, "graph")
		_, heldFor := h.deliver(offset)
		require.Less(t, heldFor, 110*time.Millisecond)
	}
}
