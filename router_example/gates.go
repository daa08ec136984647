package main

// These are the lines to copy. A service that the detectors depend on has
// one line of Headgate, and would work without it.

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/watermark"
)

const fraudDeadline = 2 * time.Second

type gates struct {
	tracker    *watermark.Tracker
	aml, fraud *headgate.Gate
}

// runDependency runs a service until ctx ends. A gate sees its work when it commits.
// With Wrap that is just after each ack, and without it once a second.
func (c *cluster) runDependency(ctx context.Context, config kafka.SubscriberConfig, topic string, handler message.NoPublishHandlerFunc) error {
	config, err := promptcommit.Wrap(config, promptcommit.Config{}, c.logger)
	if err != nil {
		return err
	}
	return c.consume(ctx, config, topic, handler)
}

// graphDependency is payments → extractor → edges → graph.
func (n names) graphDependency() watermark.Dependency {
	return watermark.Dependency{
		Topic: n.payments, Group: n.extractor,
		Then: []watermark.Stage{{Topic: n.edges, Group: n.graph}},
	}
}

// newGates says what each detector waits for. One tracker serves both gates.
func newGates(c *cluster) (gates, error) {
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: c.brokers}, c.logger)
	if err != nil {
		return gates{}, err
	}

	// payments → aggregates
	aggregates := watermark.Dependency{Topic: c.payments, Group: c.aggregates}
	graph := c.graphDependency()

	// A stale answer is a missed crime, so the AML detector waits as long as it takes.
	aml, amlErr := headgate.New(headgate.Config{
		Name:         "aml",
		Tracker:      tracker,
		Dependencies: []watermark.Dependency{aggregates, graph},
	}, c.logger)

	// The fraud detector would rather be stale than late. headgate.EarlyFromCtx tells it when it is.
	fraud, fraudErr := headgate.New(headgate.Config{
		Name:              "fraud",
		Tracker:           tracker,
		Dependencies:      []watermark.Dependency{graph},
		ReleaseStaleAfter: fraudDeadline,
	}, c.logger)

	if err := errors.Join(amlErr, fraudErr); err != nil {
		return gates{}, errors.Join(err, tracker.Close())
	}
	return gates{tracker: tracker, aml: aml, fraud: fraud}, nil
}

// run consumes through the gates until ctx ends. It shows both forms; either is enough.
func (g gates) run(ctx context.Context, c *cluster, publisher message.Publisher, aml, fraud message.NoPublishHandlerFunc) error {
	router, err := message.NewRouter(message.RouterConfig{}, c.logger)
	if err != nil {
		return err
	}
	poison, err := c.poisonQueue(publisher)
	if err != nil {
		return err
	}

	// As a subscriber, in place of kafka.NewSubscriber.
	gated, err := g.aml.NewSubscriber(c.subscriberConfig(c.amlGated), c.logger)
	if err != nil {
		return err
	}
	router.AddConsumerHandler("aml", c.payments, gated, aml).AddMiddleware(poison)

	// As middleware, on a subscriber that the gate is attached to.
	fraudConfig := c.subscriberConfig(c.fraudGated)
	if err := g.fraud.Attach(&fraudConfig); err != nil {
		return err
	}
	plain, err := kafka.NewSubscriber(fraudConfig, c.logger)
	if err != nil {
		return err
	}
	handler := router.AddConsumerHandler("fraud", c.payments, plain, fraud)
	handler.AddMiddleware(g.fraud.Middleware)
	handler.AddMiddleware(poison)

	return errors.Join(router.Run(ctx), gated.Close(), plain.Close())
}
