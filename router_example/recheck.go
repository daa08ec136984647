package main

// These are the lines to copy for an outage: a gate that an operator can waive for the whole
// fleet, and that has each payment which then goes early checked again. The handler's
// part is in detectors.go: Early.Lacks before a call, and Unavailable after one that failed.

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// waivableGate is the name by which a waiver addresses the gate.
const waivableGate = "aml"

func (c *cluster) waivableConfig() headgate.Config {
	return headgate.Config{
		Name:         waivableGate,
		Dependencies: []watermark.Dependency{{Topic: c.payments, Group: c.aggregates}, c.graphDependency()},
		WaiverTopic:  c.waivers,
		Recheck:      &headgate.Recheck{Topic: c.copies},
	}
}

// newWaivable is the whole set-up. The subscriber makes its tracker and the publisher of its copies, and closes them.
func (c *cluster) newWaivable(config headgate.Config) (*headgate.Subscriber, error) {
	return headgate.NewSubscriber(c.subscriberConfig(c.amlGated), config, c.logger)
}

// runWaivable consumes until ctx ends. The subscriber serves the recheck topic too, and holds each
// copy until the dependencies are past its original, and answer. The same code checks both.
func (c *cluster) runWaivable(ctx context.Context, subscriber *headgate.Subscriber, publisher message.Publisher, handlers map[string]message.NoPublishHandlerFunc) error {
	router := message.NewDefaultRouter(c.logger)
	poison, err := c.poisonQueue(publisher)
	if err != nil {
		return err
	}
	router.AddMiddleware(poison)
	for topic, handler := range handlers {
		router.AddConsumerHandler(topic, topic, subscriber, handler)
	}
	return errors.Join(router.Run(ctx), subscriber.Close())
}
