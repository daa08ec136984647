package headgate_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAMiddlewareGateShowsItsGroupsBeforeItsFirstMessage(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 0)
		gate := r.gate(headgate.Config{Groups: []string{r.graph, r.aggregates}, Waived: []string{r.aggregates}})
		r.start(gatedService{form: rig.AsMiddleware, gate: gate})

		assert.ElementsMatch(t, []watermark.GroupTotals{{Group: r.graph}, {Group: r.aggregates, Waived: true}}, gate.Status().Groups)
	})
}

func TestTheMiddlewareForgetsATopicWhenItsLastHandlerHasStopped(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 3)
		r.commit(r.graph, 2)
		gate := r.gate(headgate.Config{})
		first := r.start(gatedService{form: rig.AsMiddleware, gate: gate})
		first.holds(2)
		second := r.start(gatedService{form: rig.AsMiddleware, gate: gate, config: r.subscriberConfig(r.Group(t, "audit"))})
		rig.Until(t, "both are held", func() bool { return len(gate.Status().Partitions[0].Held) == 2 })

		first.stop()
		r.commit(r.graph, 3)
		second.finishes(3)
		require.NotEmpty(t, gate.Status().Partitions, "an idle handler keeps its topic")

		second.stop()
		rig.Until(t, "the topic is gone from the status", func() bool {
			status := gate.Status()
			return len(status.Partitions)+len(status.Totals) == 0
		})
	})
}

// untilHeldAs waits for the status to show an offset of partition 0 as held in a state, and returns how.
func (r *fixture) untilHeldAs(s *gatedService, state watermark.State, offset int64) (standing watermark.Standing) {
	r.t.Helper()
	rig.Until(r.t, "the message is held as "+string(state), func() bool {
		require.False(r.t, s.Reached(0, offset), "offset %d went early", offset)
		return slices.ContainsFunc(s.gate.Status().Partitions, func(p watermark.PartitionStatus) bool {
			standing = p.Dependencies[0]
			return p.Partition == 0 && standing.Holding && standing.Held.Offset == offset && standing.State == state
		})
	})
	return standing
}
