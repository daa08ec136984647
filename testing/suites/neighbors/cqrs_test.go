package neighbors_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

type paymentMade struct{ Amount int }

// The manual quotes this test, in docs/middleware.md.
func TestTheRecipeForHandlersWithDifferentDependencies(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k := rig.New(t)
		k.NamedTopic(t, "payments", 1)
		subscriberConfig := rig.SubscriberConfig(k.Brokers(), "")
		tracker := rig.Tracker(t, watermark.Config{Brokers: k.Brokers()}, nil)
		logger := watermill.NopLogger{}
		router := message.NewDefaultRouter(logger)
		registry := prometheus.NewPedanticRegistry()

		handled := make(chan string, 3)
		var handlers []cqrs.EventHandler
		for _, name := range []string{"graph", "aml", "fraud"} {
			handlers = append(handlers, cqrs.NewEventHandler(name, func(context.Context, *paymentMade) error {
				handled <- name
				return nil
			}))
		}
		processorConfig := cqrs.EventProcessorConfig{
			GenerateSubscribeTopic: func(cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) { return "payments", nil },
			Marshaler:              cqrs.JSONMarshaler{},
		}

		gates := map[string]*headgate.Gate{}
		for name, groups := range map[string][]string{"aml": {"graph", "aggregates"}, "fraud": {"graph"}} {
			gate, err := headgate.New(headgate.Config{Tracker: tracker, Name: name, Groups: groups}, logger)
			require.NoError(t, err)
			gates[name] = gate
		}
		registry.MustRegister(headgateprom.NewCollector(slices.Collect(maps.Values(gates))...))

		processorConfig.SubscriberConstructor = func(p cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			config := subscriberConfig // Each handler gets a copy, with a group of its own.
			config.ConsumerGroup = p.HandlerName
			if gate := gates[p.HandlerName]; gate != nil {
				if err := gate.Attach(&config); err != nil {
					return nil, err
				}
			}
			return kafka.NewSubscriber(config, logger)
		}
		processor, err := cqrs.NewEventProcessorWithConfig(router, processorConfig)
		require.NoError(t, err)

		for _, h := range handlers {
			added, err := processor.AddHandler(h)
			require.NoError(t, err)
			if gate := gates[h.HandlerName()]; gate != nil {
				added.AddMiddleware(gate.Middleware)
			}
		}
		rig.Run(t, router)

		event, err := cqrs.JSONMarshaler{}.Marshal(paymentMade{900})
		require.NoError(t, err)
		msg := k.Publish(t, "payments", 0, "", event)
		assert.Equal(t, "graph", headgatetest.Receive(t, handled))
		assert.Equal(t, "fraud", headgatetest.Receive(t, handled))
		headgatetest.AwaitHeld(t, gates["aml"], "aggregates", msg)
		_, err = registry.Gather()
		require.NoError(t, err)

		k.CommitPast(t, "aggregates", msg)
		assert.Equal(t, "aml", headgatetest.Receive(t, handled))
	})
}
