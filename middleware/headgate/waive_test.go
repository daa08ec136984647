package headgate_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const (
	waivedLine   = "Dependency waived: it holds nothing, and messages may go early"
	enforcedLine = "Dependency enforced"
)

// assertEarly checks the mark on each offset. With no groups there must be none.
func assertEarly(t *testing.T, j *gated.Journal, offsets []int64, reason watermark.EarlyReason, groups ...string) {
	t.Helper()
	for _, offset := range offsets {
		early, marked := j.WentEarly(offset)
		var behind []string
		for _, standing := range early.Behind {
			behind = append(behind, standing.Dependency.Group)
		}
		require.Equal(t, len(groups) > 0, marked, "offset %d: %v", offset, early)
		require.Equal(t, reason, early.Reason, "offset %d", offset)
		require.Equal(t, groups, behind, "offset %d", offset)
	}
}

func assertNotEarly(t *testing.T, j *gated.Journal, offsets []int64) {
	t.Helper()
	assertEarly(t, j, offsets, "")
}

// earlyCounts returns how many deliveries passed each dependency by a waiver, and as stale.
func earlyCounts(gate *headgate.Gate) (waived, stale []uint64) {
	for _, totals := range gate.Status().Totals {
		waived, stale = append(waived, totals.EarlyWaived), append(stale, totals.EarlyStale)
	}
	return waived, stale
}

func TestWaiveAndEnforce(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 20)
		r.commit(r.graph, 3)
		r.commit(r.aggregates, 10)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Groups: []string{r.graph, r.aggregates}})})
		s.holds(3)

		require.NoError(t, s.gate.Waive(r.graph))
		s.holds(10)
		assertNotEarly(t, s.Journal, rig.Offsets(0, 3))
		assertEarly(t, s.Journal, rig.Offsets(3, 10), watermark.EarlyWaived, r.graph)
		early, _ := s.WentEarly(7)
		assert.EqualValues(t, 3, early.Behind[0].Committed)
		assert.EqualValues(t, 8, early.Behind[0].Needed)

		// It is still read and shown.
		r.commit(r.graph, 5)
		rig.Until(t, "the waived group's commit is shown", func() bool { return s.gate.Status().Partitions[0].Dependencies[0].Committed == 5 })
		partition := s.gate.Status().Partitions[0]
		assert.True(t, partition.Dependencies[0].Waived)
		assert.False(t, partition.Dependencies[0].Holding)
		assert.EqualValues(t, 10, partition.Watermark)

		// Enforcing it reaches the message that is already held.
		require.NoError(t, s.gate.Enforce(r.graph))
		r.commit(r.aggregates, 20)
		rig.Until(t, "the commit is read", func() bool { return s.gate.Status().Partitions[0].Dependencies[1].Committed == 20 })
		s.holds(10)
		r.commit(r.graph, 20)
		s.finishes(20)
		assertNotEarly(t, s.Journal, rig.Offsets(10, 20))

		waived, stale := earlyCounts(s.gate)
		assert.Equal(t, []uint64{7, 0}, waived)
		assert.Equal(t, []uint64{0, 0}, stale)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestWaivedFromTheStart(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 5)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Waived: []string{r.graph}})})
		s.finishes(5)
		assertEarly(t, s.Journal, rig.Offsets(0, 5), watermark.EarlyWaived, r.graph)
		assert.Len(t, r.log.Lines(watermill.InfoLogLevel, waivedLine), 1)

		// The dependency is rolled in: it catches up, and is then enforced.
		r.commit(r.graph, 5)
		require.NoError(t, s.gate.Enforce(r.graph))
		r.Produce(t, r.topic, 0, 1)
		s.holds(5)
		waived, _ := earlyCounts(s.gate)
		assert.Equal(t, []uint64{5}, waived)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestWaivedDependencyThatIsPastAMessageDoesNotMarkIt(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		r.commit(r.graph, 1)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Groups: []string{r.graph, r.aggregates}})})
		s.holds(0)
		r.commit(r.graph, 6)
		rig.Until(t, "the commit is read", func() bool { return s.gate.Status().Partitions[0].Dependencies[0].Watermark == 6 })

		require.NoError(t, s.gate.Waive(r.graph))
		r.commit(r.aggregates, 10)
		s.finishes(10)
		assertNotEarly(t, s.Journal, rig.Offsets(0, 6))
		assertEarly(t, s.Journal, rig.Offsets(6, 10), watermark.EarlyWaived, r.graph)
	})
}

func TestWaiverIsOneGatesAlone(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 5)
		strict := r.start(gatedService{form: form})
		lax := r.start(gatedService{form: form, config: r.subscriberConfig(r.Group(t, "lax")), gate: r.gate(headgate.Config{Name: "lax"})})
		strict.holds(0)
		lax.holds(0)

		require.NoError(t, lax.gate.Waive(r.graph))
		lax.finishes(5)
		strict.holds(0)
	})
}

func TestResendLosesTheMarkOfAnEarlierDelivery(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 1)
		handler, nack := failOnce(t, 0)
		s := gatedService{form: form, gate: r.gate(headgate.Config{Waived: []string{r.graph}}), handler: handler}
		if form == rig.AsMiddleware { // Unlike a resend, a second attempt has the same message and context.
			s.outer = append(s.outer, middleware.Retry{MaxRetries: 1}.Middleware)
		}
		running := r.start(s)
		running.finishes(1)
		assertEarly(t, running.Journal, []int64{0}, watermark.EarlyWaived, r.graph)

		require.NoError(t, s.gate.Enforce(r.graph))
		r.commit(r.graph, 1)
		nack()
		r.untilHandled(running.Journal, 0, []int64{0, 0})
		assertNotEarly(t, running.Journal, []int64{0})
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestEachSwitchIsLogged(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 0)
		gate := r.gate(headgate.Config{Name: "aml"})
		for _, act := range []func(string) error{gate.Enforce, gate.Waive, gate.Waive, gate.Enforce, gate.Enforce} {
			require.NoError(t, act(r.graph))
			assertCauseAndCure(t, act("grpah"), `"grpah" is not a dependency`, r.graph)
		}

		for _, text := range []string{waivedLine, enforcedLine} {
			lines := r.log.Lines(watermill.InfoLogLevel, text)
			require.Len(t, lines, 1)
			assert.Equal(t, watermill.LogFields{"gate": "aml", "group": r.graph}, lines[0].Fields)
		}
	})
}
