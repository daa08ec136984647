package main

// These are the lines to copy for an incident: a gate that an operator can waive for
// the whole fleet, and that has each payment which then goes early checked again.

import (
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// waivableGate is the name by which a waiver addresses the gate.
const waivableGate = "aml"

// waiverConfig serves the tracker, which reads the waivers, and the operator, who writes them.
func (c *cluster) waiverConfig() watermark.Config {
	return watermark.Config{Brokers: c.brokers, WaiverTopic: c.waivers}
}

// recheck says where the gate puts a copy of each payment that goes early. The publisher must use acks=all.
func (c *cluster) recheck(publisher message.Publisher) *headgate.Recheck {
	return &headgate.Recheck{Publisher: publisher, Topic: c.copies}
}

func (c *cluster) newWaivableGate(tracker *watermark.Tracker, recheck *headgate.Recheck) (*headgate.Gate, error) {
	return headgate.New(headgate.Config{
		Name:         waivableGate,
		Tracker:      tracker,
		Dependencies: []watermark.Dependency{{Topic: c.payments, Group: c.aggregates}, c.graphDependency()},
		Recheck:      recheck,
	}, c.logger)
}

// runWaivable consumes until ctx ends. The gate's subscriber serves the recheck topic too, and holds
// each copy until the dependencies are past its original. The same code checks both.
func (c *cluster) runWaivable(ctx context.Context, gate *headgate.Gate, publisher message.Publisher, handlers map[string]message.NoPublishHandlerFunc) error {
	router := message.NewDefaultRouter(c.logger)
	onFailure, err := c.onFailure(publisher)
	if err != nil {
		return err
	}
	subscriber, err := gate.NewSubscriber(c.subscriberConfig(c.amlGated), c.logger)
	if err != nil {
		return err
	}
	router.AddMiddleware(onFailure...)
	for topic, handler := range handlers {
		router.AddConsumerHandler(topic, topic, subscriber, handler)
	}
	return errors.Join(router.Run(ctx), subscriber.Close())
}

// wentWithout reports whether a payment went early, ahead of a group. The handler should not call
// that service: if it is down, the retries would stop the partition just as the hold did.
func wentWithout(ctx context.Context, group string) bool {
	early, _ := headgate.EarlyFromCtx(ctx)
	return slices.ContainsFunc(early.Behind, func(s watermark.Standing) bool { return slices.Contains(s.Dependency.Groups(), group) })
}
