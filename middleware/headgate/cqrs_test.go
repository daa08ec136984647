package headgate_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
)

type paymentMade struct{ Number int64 }

// publishPayments sends n events, numbered like their offsets.
func (r *fixture) publishPayments(n int64) {
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: r.Brokers(), Marshaler: kafka.DefaultMarshaler{}}, nil)
	require.NoError(r.t, err)
	defer func() { assert.NoError(r.t, publisher.Close()) }()
	bus, err := cqrs.NewEventBusWithConfig(publisher, cqrs.EventBusConfig{
		GeneratePublishTopic: func(cqrs.GenerateEventPublishTopicParams) (string, error) { return r.topic, nil },
		Marshaler:            cqrs.JSONMarshaler{},
	})
	require.NoError(r.t, err)
	for number := range n {
		require.NoError(r.t, bus.Publish(r.t.Context(), paymentMade{number}))
	}
}

// eventProcessor takes each handler's name for its consumer group.
func (r *fixture) eventProcessor(router *message.Router, subscriber func(group string) message.Subscriber) *cqrs.EventProcessor {
	processor, err := cqrs.NewEventProcessorWithConfig(router, cqrs.EventProcessorConfig{
		GenerateSubscribeTopic: func(cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) { return r.topic, nil },
		SubscriberConstructor: func(params cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			return subscriber(params.HandlerName), nil
		},
		Marshaler: cqrs.JSONMarshaler{},
	})
	require.NoError(r.t, err)
	return processor
}

func TestRouterWideGateCoversEveryCQRSHandler(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0)
		r.publishPayments(10)
		r.commit(r.graph, 6)
		gate := r.gate(headgate.Config{})
		router := rig.Router(form, gate)
		processor := r.eventProcessor(router, func(group string) message.Subscriber {
			return rig.Subscriber(t, form, gate, r.subscriberConfig(group), nil)
		})
		journals := []*gated.Journal{{}, {}}
		for _, j := range journals {
			require.NoError(t, processor.AddHandlers(cqrs.NewEventHandler(r.Group(t, "handler"), func(ctx context.Context, _ *paymentMade) error {
				return j.Handle(message.NewMessageWithContext(ctx, "", nil))
			})))
		}
		rig.Run(t, router)

		rig.Until(t, "both handlers are held", func() bool {
			partitions := gate.Status().Partitions
			return len(partitions) == 1 && len(partitions[0].Held) == 2 && partitions[0].Held[0].Offset == 6 && partitions[0].Held[1].Offset == 6
		})
		for _, j := range journals {
			r.untilHandled(j, 0, rig.Offsets(0, 6))
		}
		r.commit(r.graph, 10)
		for _, j := range journals {
			r.untilHandled(j, 0, rig.Offsets(0, 10))
		}
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestCQRSHandlerWaitsForAnotherOnTheSameRouter(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0)
		r.publishPayments(50)
		gate, detected := r.gate(headgate.Config{}), &gated.Journal{}
		router := message.NewDefaultRouter(nil)
		processor := r.eventProcessor(router, func(group string) message.Subscriber {
			if group != r.detector {
				return rig.PlainSubscriber(t, r.subscriberConfig(group))
			}
			return rig.Subscriber(t, form, gate, r.subscriberConfig(group), nil)
		})

		var inGraph atomic.Int64
		resume := make(chan struct{})
		require.NoError(t, processor.AddHandlers(cqrs.NewEventHandler(r.graph, func(ctx context.Context, payment *paymentMade) error {
			if payment.Number == 20 {
				select {
				case <-resume:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			inGraph.Store(payment.Number + 1)
			return nil
		})))
		detector, err := processor.AddHandler(cqrs.NewEventHandler(r.detector, func(ctx context.Context, payment *paymentMade) error {
			assert.Less(t, payment.Number, inGraph.Load(), "the graph doesn't have the payment yet")
			return detected.Handle(message.NewMessageWithContext(ctx, "", nil))
		}))
		require.NoError(t, err)
		if form != rig.AsSubscriber {
			detector.AddMiddleware(gate.Middleware)
		}
		rig.Run(t, router)

		r.untilHeld(gate, detected, 0, 20)
		close(resume)
		r.untilHandled(detected, 0, rig.Offsets(0, 50))
	})
}
