package headgate_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

type backlog struct{ releasable, held int64 }

// leastBacklogs is what the query of docs/monitoring.md#scaling makes of some instances, by partition.
func leastBacklogs(gates ...*headgate.Gate) map[int32]backlog {
	least := map[int32]backlog{}
	for _, gate := range gates {
		for _, b := range gate.Status().Backlogs {
			if other, ok := least[b.Partition]; ok {
				b.Releasable, b.Held = min(b.Releasable, other.releasable), min(b.Held, other.held)
			}
			least[b.Partition] = backlog{b.Releasable, b.Held}
		}
	}
	return least
}

func (r *fixture) untilBacklogs(want map[int32]backlog, gates ...*headgate.Gate) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) { assert.Equal(t, want, leastBacklogs(gates...)) }, rig.Patience, 10*time.Millisecond)
}

// startSlow starts a service whose handler keeps its first message until finish is called.
func (r *fixture) startSlow(form rig.Form, config headgate.Config) (s *gatedService, finish func()) {
	finished := make(chan struct{})
	s = r.start(gatedService{form: form, gate: r.gate(config), handler: func(*message.Message) error {
		select {
		case <-finished:
		case <-r.t.Context().Done():
		}
		return nil
	}})
	return s, func() { close(finished) }
}

func TestBacklogIsSplitAtTheWatermarkOfWhatIsEnforced(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 100, 0)
		r.commit(r.aggregates, 70)
		s, finish := r.startSlow(form, headgate.Config{Groups: []string{r.graph, r.aggregates}})
		is := func(releasable, held int64) {
			t.Helper()
			r.untilBacklogs(map[int32]backlog{0: {releasable, held}}, s.gate)
		}
		is(0, 100) // graph has never committed.
		whose := watermark.Backlog{Topic: r.topic, ConsumerGroup: r.detector, Held: 100}
		if form == rig.AsMiddleware {
			whose.Handler = "detect"
		}
		assert.Equal(t, []watermark.Backlog{whose}, s.gate.Status().Backlogs)

		r.commit(r.graph, 40)
		is(39, 60) // One is in the handler.
		require.NoError(t, s.gate.Waive(r.graph))
		is(69, 30)
		require.NoError(t, s.gate.Waive(r.aggregates))
		is(99, 0)
		require.NoError(t, s.gate.Enforce(r.aggregates))
		finish()
		is(0, 30)
		require.NoError(t, s.gate.Enforce(r.graph))
		is(0, 30) // The position is beyond the watermark.

		r.commit(r.graph, 100)
		r.commit(r.aggregates, 100)
		is(0, 0)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestBacklogIsHeldUntilAChainsLastStageHasPassed(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 100)
		edges := r.Topic(t, 1)
		r.Produce(t, edges, 0, 8)
		r.commit(r.aggregates, 40)
		r.Commit(t, r.graph, edges, 0, 5)
		s, _ := r.startSlow(form, headgate.Config{Dependencies: []watermark.Dependency{
			{Topic: r.topic, Group: r.aggregates, Then: []watermark.Stage{{Topic: edges, Group: r.graph}}},
		}})
		s.holds(0)
		r.untilBacklogs(map[int32]backlog{0: {0, 100}}, s.gate)
		r.Commit(t, r.graph, edges, 0, 8)
		r.untilBacklogs(map[int32]backlog{0: {39, 60}}, s.gate)
		require.NoError(t, s.gate.Waive(r.graph))
		r.untilBacklogs(map[int32]backlog{0: {99, 0}}, s.gate)
	})
}

func TestBacklogIsHeldUntilTheOriginIsPassed(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 100)
		origin := r.Topic(t, 1)
		r.Produce(t, origin, 0, 8)
		r.Commit(t, r.graph, origin, 0, 5)
		s, _ := r.startSlow(form, headgate.Config{Dependencies: []watermark.Dependency{{Topic: r.topic, Group: r.graph, Origin: origin}}})
		s.holds(0)
		r.untilBacklogs(map[int32]backlog{0: {0, 100}}, s.gate)
		r.Commit(t, r.graph, origin, 0, 8)
		r.untilBacklogs(map[int32]backlog{0: {99, 0}}, s.gate)
	})
}

func TestTheLeastBacklogIsTheOwnersAfterARebalance(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10, 10)
		r.commit(r.graph, 10, 10)
		first := r.start(gatedService{form: form})
		first.finishes(10, 10)
		r.AwaitCommit(t, r.detector, r.topic, 0, 10)
		r.AwaitCommit(t, r.detector, r.topic, 1, 10)
		second := r.start(gatedService{form: form})
		r.AwaitMembers(t, r.detector, 2)

		end := int64(10)
		rig.Until(t, "the second member has a partition", func() bool {
			end++
			r.Produce(t, r.topic, 0, 1)
			r.Produce(t, r.topic, 1, 1)
			r.commit(r.graph, end, end)
			time.Sleep(200 * time.Millisecond)
			return len(leastBacklogs(second.gate)) > 0
		})
		r.Produce(t, r.topic, 0, 50)
		r.Produce(t, r.topic, 1, 50)
		r.commit(r.graph, end+30, end+30)
		r.untilBacklogs(map[int32]backlog{0: {0, 20}, 1: {0, 20}}, first.gate, second.gate)

		require.Len(t, leastBacklogs(second.gate), 1)
		for moved := range leastBacklogs(second.gate) {
			assert.NotContains(t, leastBacklogs(first.gate), moved)
		}
	})
}
