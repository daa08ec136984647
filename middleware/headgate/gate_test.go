package headgate_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestEachPartitionStopsAtTheLeastCommit(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 60, 60, 60)
		r.commit(r.graph, 30, 30, 10)
		r.commit(r.aggregates, 23, 52, 15)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Groups: []string{r.graph, r.aggregates}})})

		s.holds(23, 30, 10)
		for p, offset := range []int64{23, 30, 10} {
			assert.Equal(t, offset, s.gate.Status().Partitions[p].Watermark)
			r.AwaitCommit(t, r.detector, r.topic, int32(p), offset)
		}

		r.commit(r.aggregates, 24)
		s.holds(24, 30, 10)
		r.commit(r.graph, 60, 60, 60)
		s.holds(24, 52, 15)
		r.commit(r.aggregates, 60, 60, 59)
		s.finishes(60, 60)
		r.untilHeld(s.gate, s.Journal, 2, 59)
		r.Commit(t, r.aggregates, r.topic, 2, 60)
		s.finishes(60, 60, 60)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestOnlyTheSubscriberHoldsBeforeTheRouter(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 5)
		r.commit(r.graph, 3)
		var entered atomic.Int64
		count := func(h message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				entered.Add(1)
				return h(msg)
			}
		}
		r.start(gatedService{form: form, outer: []message.HandlerMiddleware{count}}).holds(3)

		if form != rig.AsMiddleware {
			assert.EqualValues(t, 3, entered.Load())
		} else {
			assert.EqualValues(t, 4, entered.Load())
		}
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestMiddlewareOnOneHandlerLeavesTheOthersFree(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 10)
		r.commit(r.graph, 4)
		gate, guarded, free := r.gate(headgate.Config{}), &gated.Journal{}, &gated.Journal{}
		router := message.NewDefaultRouter(nil)
		router.AddConsumerHandler("gated", r.topic, rig.Subscriber(t, rig.AsMiddleware, gate, r.subscriberConfig(r.detector), nil), guarded.Handle).
			AddMiddleware(gate.Middleware)
		router.AddConsumerHandler("free", r.topic, rig.PlainSubscriber(t, r.subscriberConfig(r.aggregates)), free.Handle)
		rig.Run(t, router)

		r.untilHandled(free, 0, rig.Offsets(0, 10))
		r.untilHeld(gate, guarded, 0, 4)
		r.commit(r.graph, 10)
		r.untilHandled(guarded, 0, rig.Offsets(0, 10))
	})
}

func TestEachTopicHasItsOwnDependencies(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		refunds, audit := r.Topic(t, 1), r.Topic(t, 1)
		r.Produce(t, refunds, 0, 10)
		r.Produce(t, audit, 0, 10)
		// Each group is also somewhere else on the topic where it doesn't count.
		r.commit(r.graph, 7)
		r.commit(r.aggregates, 1)
		r.Commit(t, r.graph, refunds, 0, 10)
		r.Commit(t, r.aggregates, refunds, 0, 3)
		gate := r.gate(headgate.Config{
			Dependencies: []watermark.Dependency{{Topic: r.topic, Group: r.graph}, {Topic: refunds, Group: r.aggregates}},
			Ungated:      []string{audit},
		})
		journals := map[string]*gated.Journal{r.topic: {}, refunds: {}, audit: {}}
		router, subscriber := rig.Router(form, gate), rig.Subscriber(t, form, gate, r.subscriberConfig(r.detector), nil)
		for topic, j := range journals {
			router.AddConsumerHandler(topic, topic, subscriber, j.Handle)
		}
		rig.Run(t, router)

		want := map[string]int64{r.topic: 7, refunds: 3}
		rig.Until(t, "both topics are held", func() bool {
			held := map[string]int64{}
			for _, p := range gate.Status().Partitions {
				for _, m := range p.Held {
					held[p.Topic] = m.Offset
				}
			}
			return assert.ObjectsAreEqual(want, held) && journals[audit].Reached(0, 9)
		})
		for topic, offset := range want {
			assert.Equal(t, rig.Offsets(0, offset), journals[topic].Offsets(0))
		}
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestUngatedTopicPassesAGateWithGroups(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Ungated: []string{r.topic}})})

		s.finishes(10)
		_, early := s.WentEarly(0)
		assert.False(t, early)
		assert.Empty(t, s.gate.Status().Partitions)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestOneGatesSubscriberDoesNotOpenAnothersMiddleware(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 10)
		r.commit(r.graph, 8)
		r.commit(r.aggregates, 5)
		second := r.gate(headgate.Config{Name: "second", Groups: []string{r.aggregates}})
		config := r.subscriberConfig(r.detector)
		require.NoError(t, second.Attach(&config))
		s := r.start(gatedService{form: rig.AsSubscriber, config: config, inner: []message.HandlerMiddleware{second.Middleware}})

		r.untilHeld(second, s.Journal, 0, 5)
		r.commit(r.aggregates, 10)
		s.holds(8)
	})
}

func TestHeldPartitionsDoNotDelayAnother(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		// With four partitions, a held one shares its broker with the free one, and overflows sarama's buffer.
		r := newFixture(t, 1000, 1000, 1000, 1000)
		r.commit(r.graph, 0, 0, 0, 1000)
		s := r.start(gatedService{form: form})
		s.holds(0, 0, 0)
		s.finishes(0, 0, 0, 1000)

		r.Produce(t, r.topic, 3, 500)
		s.holds(0, 0, 0, 1000)
		r.commit(r.graph, 0, 0, 0, 1500)
		s.finishes(0, 0, 0, 1500)
	})
}

func TestOneGatesMissingDependencyDoesNotDelayAnotherGate(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		stuck := r.start(gatedService{
			form: form, config: r.subscriberConfig(r.Group(t, "fraud")),
			gate: r.gate(headgate.Config{Name: "fraud", Groups: []string{r.graph, r.aggregates}}),
		})
		s := r.start(gatedService{form: form})
		s.holds(0)

		r.commit(r.graph, 10)
		s.finishes(10)
		stuck.holds(0)
	})
}

func TestAddedPartitionIsGatedWithNoRestart(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 5)
		r.commit(r.graph, 5)
		config := r.subscriberConfig(r.detector)
		config.OverwriteSaramaConfig.Metadata.RefreshFrequency = config.OverwriteSaramaConfig.Consumer.Group.Heartbeat.Interval
		s := r.start(gatedService{form: form, config: config})
		s.finishes(5)
		r.AwaitCommit(t, r.detector, r.topic, 0, 5)

		r.AddPartitions(t, r.topic, 3)
		r.Produce(t, r.topic, 2, 5)
		r.untilHeld(s.gate, s.Journal, 2, 0)
		r.Commit(t, r.graph, r.topic, 2, 4)
		r.untilHeld(s.gate, s.Journal, 2, 4)
		s.finishes(5, 0, 4)
	})
}

func TestLogNamesADependencyThatHasNeverCommitted(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 3, 3)
		r.commit(r.aggregates, 3, 3)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Name: "aml", Groups: []string{r.aggregates, r.graph}})})
		s.holds(0, 0)

		want := watermill.LogFields{"gate": "aml", "group": r.graph, "topic": r.topic, "state": string(watermark.StateNeverCommitted)}
		if form != rig.AsMiddleware {
			want["consumer_group"] = r.detector // A subscriber isn't told its handler.
		} else {
			want["handler"] = "detect"
		}
		assert.Subset(t, r.log.Await(watermill.InfoLogLevel, "Holding messages").Fields, want)

		r.commit(r.graph, 3, 3)
		s.finishes(3, 3)
		assert.Equal(t, r.graph, r.log.Await(watermill.InfoLogLevel, "Long hold ended").Fields["dependency"])
		assert.Len(t, r.log.Lines(watermill.InfoLogLevel, "Holding messages"), 1, "one line covers both partitions")
	})
}

func TestMiddlewareErrorNamesTheBlocker(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 10)
		r.commit(r.graph, 4)
		gate := r.gate(headgate.Config{Position: func(*message.Message) (watermark.Position, bool) {
			return watermark.Position{Topic: r.topic, Offset: 6}, true
		}})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error, 1)
		go func() { ended <- passThrough(ctx, t, gate) }()
		r.untilHeld(gate, &gated.Journal{}, 0, 6)
		cancel()

		err := <-ended
		require.ErrorIs(t, err, watermark.ErrHeld)
		assert.ErrorIs(t, err, context.Canceled)
		for _, part := range []string{r.graph, r.topic, "partition 0", "offset 6", "needs 7", "committed 4", "held for"} {
			assert.ErrorContains(t, err, part)
		}
	})
}

// passThrough gives the middleware a message that must not reach the handler.
func passThrough(ctx context.Context, t *testing.T, gate *headgate.Gate) error {
	_, err := gate.Middleware(func(*message.Message) ([]*message.Message, error) {
		t.Error("the handler ran")
		return nil, nil
	})(message.NewMessageWithContext(ctx, "uuid-1", nil))
	return err
}
