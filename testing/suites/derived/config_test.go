package derived_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAChainThatCanNeverReleaseIsRefused(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		b := newBroker(t)
		tracker := b.tracker()
		then := func(stages ...watermark.Stage) watermark.Dependency {
			return watermark.Dependency{Topic: "payments", Group: "extractor", Then: stages}
		}
		graph := watermark.Stage{Topic: "edges", Group: "graph"}
		for cause, dependency := range map[string]watermark.Dependency{
			"a topic is empty":                               then(watermark.Stage{Group: "graph"}),
			"a group is empty":                               then(graph, watermark.Stage{Topic: "paths"}),
			`topic "edges " has space around it`:             then(watermark.Stage{Topic: "edges ", Group: "graph"}),
			`topic " " has space around it`:                  {Topic: "enriched", Origin: " ", Group: "graph"},
			`group "graph" is on topic "edges" twice`:        then(graph, watermark.Stage{Topic: "retries", Group: "requeuer"}, graph),
			`group "extractor" is on topic "payments" twice`: then(watermark.Stage{Topic: "payments", Group: "extractor"}),
			`group "graph" is on topic "payments" twice`: {
				Topic: "enriched", Origin: "payments", Group: "graph", Then: []watermark.Stage{{Topic: "payments", Group: "graph"}},
			},
		} {
			_, err := headgate.New(headgate.Config{Tracker: tracker, Dependencies: []watermark.Dependency{dependency}}, nil)
			assert.ErrorContains(t, err, cause)
			err = tracker.Wait(t.Context(), watermark.Position{Topic: dependency.Topic}, dependency)
			assert.ErrorContains(t, err, cause)
			assert.ErrorIs(t, err, watermark.ErrHeld)
		}

		gate := newDetector(t, headgate.Config{Tracker: tracker, Dependencies: []watermark.Dependency{then(graph)}}).gate
		_, err := gate.NewSubscriber(rig.SubscriberConfig(b.Brokers(), "extractor"), nil)
		assert.ErrorContains(t, err, `"extractor" would wait for itself`)
		// A group may wait for its own commits on another topic.
		rig.Subscriber(t, rig.AsSubscriber, gate, rig.SubscriberConfig(b.Brokers(), "graph"), nil)
	})
}

func TestAGroupMayBeTwoStages(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		c.graph = c.extractor
		c.Produce(t, c.edges, 0, 1)
		c.extracted()
		d := c.start(rig.AsSubscriber)
		d.explains(hold{0, watermark.StateNeverCommitted, c.last(), 0})
		c.graphed(0, 1)
		d.released(1)
	})
}

func TestWaivingAStagesGroupWaivesEachChainThatHasIt(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		c := newChain(t, 1)
		linker, aggregates := c.Group(t, "linker"), c.Group(t, "aggregates")
		c.Produce(t, c.edges, 0, 1)
		c.extracted()
		c.Commit(t, linker, c.payments, 0, 1)
		d := c.detect(f, c.tracker(), nil, c.dependency(),
			watermark.Dependency{Topic: c.payments, Group: linker, Then: []watermark.Stage{c.last()}},
			watermark.Dependency{Topic: c.payments, Group: aggregates})
		d.holds(hold{0, watermark.StateNeverCommitted, c.last(), 0})

		require.NoError(t, d.gate.Waive(c.graph))
		d.holds(hold{0, watermark.StateNeverCommitted, watermark.Stage{Topic: c.payments, Group: aggregates}, 0})
		var waived []bool
		for _, s := range d.gate.Status().Partitions[0].Dependencies {
			waived = append(waived, s.Waived)
		}
		assert.Equal(t, []bool{true, true, false}, waived)
		c.Commit(t, aggregates, c.payments, 0, 1)
		d.released(1)
		assert.EqualValues(t, 1, d.CountEarly())

		require.NoError(t, d.gate.Enforce(c.graph))
		c.extracted()
		c.Commit(t, linker, c.payments, 0, 2)
		c.Commit(t, aggregates, c.payments, 0, 2)
		d.holds(hold{1, watermark.StateNeverCommitted, c.last(), 0})
		c.graphed(0, 1)
		d.released(2)
		assert.EqualValues(t, 1, d.CountEarly())
	})
}
