package headgate_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestADependencyOnTheGatedRouterIsRefusedByName(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newFixture(t, 3)
		gate, graph, detector := r.gate(headgate.Config{}), &gated.Journal{}, &gated.Journal{}
		poison, poisoned := poisonQueue(t)
		router := rig.Router(rig.AsMiddleware, gate, poison, middleware.Timeout(handlerTimeout))
		router.AddConsumerHandler("build the graph", r.topic, rig.PlainSubscriber(t, r.subscriberConfig(r.graph)), graph.Handle)
		router.AddConsumerHandler("detect", r.topic, rig.Subscriber(t, rig.AsMiddleware, gate, r.subscriberConfig(r.detector), nil), detector.Handle)
		stop := rig.Run(t, router)

		hold := r.untilOwnHolds(gate, watermark.StateNotAttached, 1)[0]
		assert.Equal(t, "build the graph", hold.Held.Handler)
		for _, part := range []string{`"build the graph"`, "gate.Attach(&subscriberConfig)", "the gated handler alone"} {
			assert.Contains(t, hold.Detail, part)
		}
		time.Sleep(20 * time.Second)
		assert.Equal(t, hold.Held.Since, r.untilOwnHolds(gate, watermark.StateNotAttached, 1)[0].Held.Since, "it is one hold, through each timeout")
		assert.Len(t, r.log.Lines(watermill.ErrorLogLevel, "Refusing messages"), 1)
		assert.Contains(t, page(gate), "not_attached")

		stop()
		assert.Empty(t, graph.Offsets(0))
		assert.Empty(t, detector.Offsets(0))
		assert.Empty(t, poisoned)
		assert.EqualValues(t, -1, r.Committed(t, r.graph, r.topic, 0))
	})
}

func TestAnAttachedSubscriberWithNoMiddlewareIsNotAllWell(t *testing.T) {
	for name, group := range map[string]string{"with a group": "detector", "with none": ""} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				r := newFixture(t, 3)
				gate := r.gate(headgate.Config{})
				router := message.NewDefaultRouter(nil)
				subscriber := rig.Subscriber(t, rig.AsMiddleware, gate, r.subscriberConfig(group), nil)
				router.AddConsumerHandler("detect", r.topic, subscriber, func(*message.Message) error { return nil })
				rig.Run(t, router)

				assert.Contains(t, r.untilOwnHolds(gate, watermark.StateNotAttached, 1)[0].Detail, "router.AddMiddleware(gate.Middleware)")
				if group != "" {
					r.AwaitCommit(t, group, r.topic, 0, 3)
				}
				assert.Len(t, r.log.Lines(watermill.ErrorLogLevel, "Messages are handled without passing the gate"), 1)
				assert.NotContains(t, page(gate), "All is well")
			})
		})
	}
}

func TestTheMiddlewareHoldsAMessageOfATopicWithNoDependency(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newFixture(t, 1)
		r.commit(r.graph, 1)
		errs := make(chan error, 1)
		s := r.start(gatedService{
			form: rig.AsMiddleware, outer: []message.HandlerMiddleware{reportErrors(errs)},
			gate: r.gate(headgate.Config{Dependencies: []watermark.Dependency{{Topic: r.Topic(t, 1), Group: r.graph}}}),
		})

		hold := r.untilOwnHolds(s.gate, watermark.StateNoDependency, 1)[0]
		assert.Contains(t, hold.Detail, `no dependency names topic "`+r.topic+`"`)
		assert.Contains(t, hold.Detail, "Ungated")
		s.stop()
		assert.Empty(t, errs)
		assert.Empty(t, s.Offsets(0))
		assert.Zero(t, r.Committed(t, r.detector, r.topic, 0))
	})
}

func TestAMessageWithNoUsablePositionIsRefused(t *testing.T) {
	at := func(position watermark.Position) func(*message.Message) (watermark.Position, bool) {
		return func(*message.Message) (watermark.Position, bool) { return position, true }
	}
	for cause, c := range map[string]struct {
		position func(*message.Message) (watermark.Position, bool)
		state    watermark.State
	}{
		"has no Kafka position": {nil, watermark.StateNotAttached},
		"negative":              {at(watermark.Position{Topic: "payments", Offset: -1}), watermark.StateNotAttached},
		"no dependency names":   {at(watermark.Position{Topic: "other"}), watermark.StateNoDependency},
	} {
		t.Run(cause, func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				r := newFixture(t, 0)
				gate := r.gate(headgate.Config{
					Dependencies: []watermark.Dependency{{Topic: "payments", Group: r.graph}}, Ungated: []string{"audit"}, Position: c.position,
				})
				bus, errs := gochannel.NewGoChannel(gochannel.Config{}, nil), make(chan error, 1)
				guarded := &gated.Journal{}
				router := rig.Router(rig.AsMiddleware, gate, reportErrors(errs))
				router.AddConsumerHandler("gated", "payments", bus, guarded.Handle)
				stop := rig.Run(t, router)
				require.NoError(t, bus.Publish("payments", message.NewMessage("uuid-1", nil)))

				assert.Contains(t, r.untilOwnHolds(gate, c.state, 1)[0].Detail, cause)
				began := time.Now()
				stop()
				assert.Zero(t, time.Since(began), "a refusal doesn't delay a shutdown")
				assert.Empty(t, errs)
				assert.Empty(t, guarded.Offsets(0))

				err := passThrough(t.Context(), t, gate)
				assert.ErrorIs(t, err, watermark.ErrHeld, "a caller that is no router goes by the error")
				assert.ErrorContains(t, err, cause)
			})
		})
	}
}

func TestAnUngatedTopicNeedsNoAttachedSubscriber(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newFixture(t, 3)
		gate, j := r.gate(headgate.Config{Ungated: []string{r.topic}}), &gated.Journal{}
		router := rig.Router(rig.AsMiddleware, gate)
		router.AddConsumerHandler("audit", r.topic, rig.PlainSubscriber(t, r.subscriberConfig(r.detector)), j.Handle)
		rig.Run(t, router)
		r.untilHandled(j, 0, rig.Offsets(0, 3))
	})
}
