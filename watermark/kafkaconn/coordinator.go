package kafkaconn

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/IBM/sarama"
)

// lookupConnections is how many connections the lookups of coordinators may have to one broker.
// Every group needs a lookup at the start, and sarama's FindCoordinator takes one group only.
const lookupConnections = 6

// knownCoordinator returns the ID of a group's coordinator, if that needs no lookup.
func (c *Client) knownCoordinator(group string) (id int32, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.routes.coordinator(group)
}

// coordinator returns the ID of a group's coordinator, and looks it up if need be.
func (c *Client) coordinator(ctx context.Context, group string) (int32, error) {
	if id, ok := c.knownCoordinator(group); ok {
		return id, nil
	}
	if len(group) > math.MaxInt16 {
		return -1, fmt.Errorf("the name of group %.40q is too long for Kafka", group)
	}
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		r.coordinator, err = b.FindCoordinator(&sarama.FindCoordinatorRequest{Version: version, CoordinatorKey: group})
		return r, err
	}
	answer, err := c.askAny(ctx, c.rotation(0), request{kind: kind{api: apiFindCoordinator}, send: send, connections: lookupConnections})
	if err != nil {
		return -1, c.explain(err)
	}
	if err := c.refusal(answer.coordinator.Err, "Describe", "group", group); err != nil {
		return -1, err
	}
	found := answer.coordinator.Coordinator
	if found == nil || found.ID() < 0 {
		return -1, fmt.Errorf("group %q has no coordinator in Kafka's answer", group)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes.learnCoordinator(group, found.ID())
	return found.ID(), nil
}

// mayHaveMoved reports whether a failure at a group's coordinator may mean that the group has another.
func mayHaveMoved(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrThrottled) {
		return false
	}
	code, hasCode := errors.AsType[sarama.KError](err)
	switch code {
	case sarama.ErrNotCoordinatorForConsumer, sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrRequestTimedOut,
		sarama.ErrNotLeaderForPartition, sarama.ErrLeaderNotAvailable, sarama.ErrUnknown:
		return true
	default:
		return !hasCode || errors.Is(err, ErrLogin)
	}
}

// distrust forgets that a broker coordinates a group, and has another broker
// asked first. A broker that is cut off from its cluster would go on naming itself.
func (c *Client) distrust(coordinator int32, group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes.forget(nil, []string{group})
	c.routes.askLast(coordinator)
}
