package main

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// A gatedService is a plain Watermill service with a gate as its last middleware.
type gatedService struct {
	gate       *headgate.Gate
	subscriber *kafka.Subscriber
	router     *message.Router
}

func newGatedService(c config, group string, gateConfig headgate.Config, handler message.NoPublishHandlerFunc) (*gatedService, error) {
	poisonQueue, err := middleware.PoisonQueue(c.Publisher, c.DeadLetters)
	if err != nil {
		return nil, err
	}

	subscriberConfig := c.subscriber(group)
	gate, err := headgate.Attach(&subscriberConfig, gateConfig, c.Logger)
	if err != nil {
		return nil, err
	}
	subscriber, err := kafka.NewSubscriber(subscriberConfig, c.Logger)
	if err != nil {
		return nil, errors.Join(err, gate.Close())
	}

	// Middleware before the gate sees a hold or an outage as one long call, so neither is dead-lettered.
	router := message.NewDefaultRouter(c.Logger)
	router.AddMiddleware(poisonQueue, middleware.Timeout(10*time.Second), gate.Middleware)

	router.AddConsumerHandler("detect", c.Payments, subscriber, handler)
	if recheck := gateConfig.Recheck; recheck != nil {
		router.AddConsumerHandler("recheck", recheck.Topic, subscriber, handler)
	}
	return &gatedService{gate: gate, subscriber: subscriber, router: router}, nil
}

// Gate returns the gate, for headgate.StatusHandler and headgateprom.NewCollector.
func (s *gatedService) Gate() *headgate.Gate { return s.gate }

// Run handles payments until ctx ends.
func (s *gatedService) Run(ctx context.Context) error { return s.router.Run(ctx) }

// Close is called once Run has returned.
func (s *gatedService) Close() error { return errors.Join(s.subscriber.Close(), s.gate.Close()) }

// amlGate waits as long as it takes, since a stale answer is a missed crime.
func amlGate(c config) headgate.Config {
	aggregates := watermark.Dependency{Topic: c.Payments, Group: c.Aggregates}
	return headgate.Config{
		Name:         "aml",
		Dependencies: []watermark.Dependency{aggregates, graphDependency(c)},
	}
}

// fraudGate would rather be stale than late. headgate.EarlyFromCtx tells the detector when it is.
func fraudGate(c config) headgate.Config {
	return headgate.Config{
		Name:              "fraud",
		Dependencies:      []watermark.Dependency{graphDependency(c)},
		ReleaseStaleAfter: 2 * time.Second,
	}
}

// graphDependency is the chain payments → extractor → edges → graph.
func graphDependency(c config) watermark.Dependency {
	return watermark.Dependency{
		Topic: c.Payments,
		Group: c.Extractor,
		Then:  []watermark.Stage{{Topic: c.Edges, Group: c.Graph}},
	}
}
