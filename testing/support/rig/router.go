package rig

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/internal/bubble"
)

// Form is how a service uses its gate.
type Form string

// The gate's two forms, and a service that uses both.
const (
	AsMiddleware Form = "middleware"
	AsSubscriber Form = "subscriber"
	AsBoth       Form = "both"
)

// InForms runs a test in each form, in parallel. With no forms it takes the usual ones.
func InForms(t *testing.T, test func(*testing.T, Form), forms ...Form) {
	t.Parallel()
	eachForm(t, forms, func(t *testing.T, form Form) {
		t.Parallel()
		test(t, form)
	})
}

// usualForms are the middleware and the subscriber. The short run on a real cluster
// has only the first, since it is about the broker and both ask the same of that.
func usualForms() []Form {
	if testing.Short() && onRealCluster() {
		return []Form{AsMiddleware}
	}
	return []Form{AsMiddleware, AsSubscriber}
}

func eachForm(t *testing.T, forms []Form, test func(*testing.T, Form)) {
	if len(forms) == 0 {
		forms = usualForms()
	}
	for _, form := range forms {
		t.Run(string(form), func(t *testing.T) { test(t, form) })
	}
}

// Gate is a *headgate.Gate.
type Gate[S message.Subscriber] interface {
	Attach(*kafka.SubscriberConfig) error
	Middleware(message.HandlerFunc) message.HandlerFunc
	NewSubscriber(kafka.SubscriberConfig, watermill.LoggerAdapter) (S, error)
}

// SubscriberConfig starts at the oldest offset, and has short timers.
func SubscriberConfig(brokers []string, group string) kafka.SubscriberConfig {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 100 * time.Millisecond
	config.Consumer.Group.Heartbeat.Interval = 200 * time.Millisecond
	config.Consumer.Group.Rebalance.Retry.Backoff = 100 * time.Millisecond
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	return kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: group, Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: Sarama(config)}
}

// Publisher writes with acks=all, and spreads messages over the partitions at random.
func Publisher(t testing.TB, brokers []string) message.Publisher {
	t.Helper()
	require.False(t, bubble.Inside(), "sarama's SyncProducer shares channels with other tests, so it can't run in a bubble")
	config := kafka.DefaultSaramaSyncPublisherConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: config}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, publisher.Close()) })
	return publisher
}

// Router has the outer middleware, and then the gate's if the form has it.
func Router[S message.Subscriber](form Form, gate Gate[S], outer ...message.HandlerMiddleware) *message.Router {
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(outer...)
	if form != AsSubscriber {
		router.AddMiddleware(gate.Middleware)
	}
	return router
}

// Subscriber is the gate's if the form has it, and else Watermill's own with the gate attached. The logger may be nil.
func Subscriber[S message.Subscriber](t testing.TB, form Form, gate Gate[S], config kafka.SubscriberConfig, logger watermill.LoggerAdapter) message.Subscriber {
	t.Helper()
	if config.OverwriteSaramaConfig != nil {
		config.OverwriteSaramaConfig = Sarama(config.OverwriteSaramaConfig)
	}
	if form == AsMiddleware {
		require.NoError(t, gate.Attach(&config))
		s, err := kafka.NewSubscriber(config, logger)
		return closedAtEnd(t, s, err)
	}
	s, err := gate.NewSubscriber(config, logger)
	return closedAtEnd(t, s, err)
}

// PlainSubscriber is Watermill's own, with no gate attached.
func PlainSubscriber(t testing.TB, config kafka.SubscriberConfig) message.Subscriber {
	t.Helper()
	if config.OverwriteSaramaConfig != nil {
		config.OverwriteSaramaConfig = Sarama(config.OverwriteSaramaConfig)
	}
	s, err := kafka.NewSubscriber(config, nil)
	return closedAtEnd(t, s, err)
}

func closedAtEnd(t testing.TB, s message.Subscriber, err error) message.Subscriber {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// routerCloseTimeout is Watermill's default.
const routerCloseTimeout = 30 * time.Second

// Run starts a router, which runs until stop is called or the test ends.
// Stopping it fails the test if it runs into its CloseTimeout.
func Run(t testing.TB, router *message.Router) (stop func()) {
	t.Helper()
	ended := make(chan error, 1)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	go func() { ended <- router.Run(ctx) }()
	select {
	case <-router.Running():
	case err := <-ended:
		t.Fatalf("the router did not start: %v", err)
	}
	stop = sync.OnceFunc(func() {
		if !bubble.Inside() {
			assert.NoError(t, router.Close())
			assert.NoError(t, <-ended)
			return
		}
		// Close holds a mutex that each handler wants as it ends. That stops the clock if another needs time to end.
		began := time.Now()
		cancel()
		assert.NoError(t, <-ended)
		assert.Less(t, time.Since(began), routerCloseTimeout)
	})
	t.Cleanup(stop)
	return stop
}
