package pubsub_test

import (
	"context"
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
)

// routerSubscriber shows the suite a router with the gate's middleware as a
// subscriber: its handler offers each message, and ends as the suite acks or nacks it.
type routerSubscriber struct {
	*kafka.Subscriber

	gate    *headgate.Gate
	routers sync.WaitGroup
}

func newRouterSubscriber(gate *headgate.Gate, config kafka.SubscriberConfig) (kafkaSubscriber, error) {
	if err := gate.Attach(&config); err != nil {
		return nil, err
	}
	subscriber, err := kafka.NewSubscriber(config, nil)
	return &routerSubscriber{Subscriber: subscriber, gate: gate}, err
}

// shared keeps a router from closing a subscriber that other routers use.
type shared struct{ message.Subscriber }

func (shared) Close() error { return nil }

func (s *routerSubscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	out := make(chan *message.Message)
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(s.gate.Middleware)
	router.AddConsumerHandler("offer", topic, shared{s.Subscriber}, func(msg *message.Message) error { return offer(msg, out) })

	// A router stops by itself once its subscription has ended.
	ended := make(chan error, 1)
	s.routers.Go(func() {
		defer close(out)
		ended <- router.Run(ctx)
	})
	select {
	case <-router.Running():
		return out, nil
	case err := <-ended:
		return out, err
	}
}

func offer(msg *message.Message, out chan<- *message.Message) error {
	ctx, offered := msg.Context(), msg.Copy()
	offered.SetContext(ctx)
	select {
	case out <- offered:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-offered.Acked():
		return nil
	case <-offered.Nacked():
		return errors.New("nacked by the suite")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *routerSubscriber) Close() error {
	defer s.routers.Wait()
	return s.Subscriber.Close()
}
