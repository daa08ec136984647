package derived_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAnOpenTransactionBelowTheTargetHolds(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		c := newChain(t, 2)
		c.Produce(t, c.edges, 1, 1)
		c.graphed(1, 1)
		open := c.Begin(c.t).Write(c.edges, 1, 2, nil)
		c.extracted()
		d := c.start(f)
		d.explains(hold{0, watermark.StateOpenTransaction, c.last(), 1})

		open.End(kgo.TryCommit)
		d.holds(hold{0, watermark.StateBehind, c.last(), 1})
		c.graphed(1, 3)
		d.released(1)

		c.AwaitEnd(c.t, c.edges, 1, 4)
		open = c.Begin(c.t).Write(c.edges, 0, 2, nil)
		c.extracted()
		d.holds(hold{1, watermark.StateOpenTransaction, c.last(), 0})
		open.End(kgo.TryAbort)
		d.released(2)
	})
}

func TestARewoundStageHolds(t *testing.T) {
	rig.InForms(t, func(t *testing.T, f rig.Form) {
		for name, stage := range map[string]func(*chain) watermark.Stage{"first": (*chain).first, "last": (*chain).last} {
			rig.Case(t, name, func(t *testing.T) {
				c := newChain(t, 1)
				rewound := stage(c)
				c.Produce(t, c.edges, 0, 2)
				c.graphed(0, 2)
				c.extracted()
				c.extracted()
				tracker := c.tracker()
				c.detect(f, tracker, nil, c.dependency()).released(2)

				// The tracker has passed both payments, and a second service now asks for them.
				c.Commit(t, rewound.Group, rewound.Topic, 0, 0)
				d := c.detect(f, tracker, nil, c.dependency())
				d.explains(hold{0, watermark.StateRewound, rewound, 0})
				c.Commit(t, rewound.Group, rewound.Topic, 0, 2)
				d.released(2)
			})
		}
	})
}

func TestAnAddedPartitionHoldsUntilItIsRead(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		c := newChain(t, 1)
		c.extracted()
		d := c.start(f)
		d.released(1)

		c.AddPartitions(t, c.edges, 3)
		c.Produce(t, c.edges, 2, 1)
		c.extracted()
		d.explains(hold{1, watermark.StateNeverCommitted, c.last(), 2})
		c.graphed(2, 1)
		d.released(2)
	})
}

func TestRecordsDeletedUnreadHold(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		c := newChain(t, 2)
		c.Produce(t, c.edges, 1, 5)
		c.graphed(1, 2)
		c.DeleteBelow(c.t, c.edges, 1, 5)
		c.extracted()
		d := c.start(f)
		blocker := d.explains(hold{0, watermark.StateDeletedUnread, c.last(), 1})
		assert.Contains(t, blocker.Detail, "deleted")

		c.graphed(1, 5)
		d.released(1)
	})
}

func TestAMissingDerivedTopicHolds(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		c.edges += "-misspelt"
		c.extracted()
		c.start(rig.AsSubscriber).explains(hold{0, watermark.StateTopicMissing, c.last(), 0})

		topics, err := c.Admin.ListTopics(t.Context())
		require.NoError(t, err)
		assert.False(t, topics.Has(c.edges), "the tracker created it")
	})
}

func TestABarrierWaitsForEveryPartition(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		b := newBroker(t)
		payments, graph := b.Topic(t, 2), b.Group(t, "graph")
		b.Produce(t, payments, 1, 1)
		b.Produce(t, payments, 0, 1)
		b.Commit(t, graph, payments, 0, 1)
		d := b.detect(f, b.tracker(), nil, watermark.Dependency{Topic: payments, Origin: payments, Group: graph})
		d.explains(hold{0, watermark.StateNeverCommitted, watermark.Stage{Topic: payments, Group: graph}, 1})

		b.Commit(t, graph, payments, 1, 1)
		d.released(2)
	})
}
