package kafkaconn

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/IBM/sarama"
)

// NoCommit is the offset of a partition on which a group has no commit.
const NoCommit = -1

// lookupConnections is how many connections the lookups of coordinators may have to one broker.
// Every group needs a lookup at the start, and sarama's FindCoordinator takes one group only.
const lookupConnections = 6

// Offset is one partition's part of an answer.
type Offset struct {
	Offset int64
	// Metadata is the text that was committed with the offset. Only [Client.Commits] sets it.
	Metadata string
	Err      error
}

// Commits returns a group's committed offsets, and the broker that was asked, or -1.
// offsets[topic][i] answers partitions[topic][i]. The group has a connection of its own.
//
// It names every partition, since Kafka otherwise leaves out forbidden topics in silence. It
// doesn't ask for stable offsets, so a commit in an open transaction shows as the one before it.
func (c *Client) Commits(ctx context.Context, group string, partitions Partitions) (offsets map[string][]Offset, coordinator int32, err error) {
	return c.readCommits(ctx, group, partitions, request{kind: kind{api: apiOffsetFetch, name: group}})
}

// readCommits is Commits on the connections that r names. It supplies r.send.
func (c *Client) readCommits(ctx context.Context, group string, partitions Partitions, r request) (offsets map[string][]Offset, coordinator int32, err error) {
	coordinator, err = c.coordinator(ctx, group)
	if err != nil {
		return nil, -1, err
	}
	asked := sarama.OffsetFetchRequestGroup{GroupId: group, Partitions: sendablePartitions(partitions)}
	r.send = func(b *sarama.Broker, version int16) (r reply, err error) {
		body := &sarama.OffsetFetchRequest{Version: min(version, batchVersion-1), Groups: []sarama.OffsetFetchRequestGroup{asked}}
		r.commits, err = b.FetchOffset(body)
		return r, err
	}
	answer, err := c.ask(ctx, coordinator, r)
	if err == nil {
		offsets, err = c.commitsIn(answer.commits, group, partitions)
	}
	if misrouted(ctx, err) {
		c.Forget(nil, []string{group})
	}
	return offsets, coordinator, err
}

// sendablePartitions leaves out the topics whose names can't be sent. It never returns nil, which would ask for all.
func sendablePartitions(partitions Partitions) Partitions {
	sendable := Partitions{}
	for topic, indexes := range partitions {
		if unsendable(topic) == nil {
			sendable[topic] = indexes
		}
	}
	return sendable
}

func (c *Client) commitsIn(response *sarama.OffsetFetchResponse, group string, partitions Partitions) (map[string][]Offset, error) {
	answer := &sarama.OffsetFetchResponseGroup{Blocks: response.Blocks, Err: response.Err}
	if response.Version >= batchVersion {
		if answer = response.GetGroup(group); answer == nil {
			return nil, fmt.Errorf("group %q: %w", group, errLeftOut)
		}
	}
	// Apache Kafka answers for an unknown group with no commits, but other brokers with this error.
	if answer.Err == sarama.ErrGroupIDNotFound {
		answer = &sarama.OffsetFetchResponseGroup{}
	}
	if err := c.refusal(answer.Err, "Describe", "group", group); err != nil {
		return nil, err
	}
	offsets := make(map[string][]Offset, len(partitions))
	for topic, asked := range partitions {
		// Some brokers leave out a partition that has no commit.
		blocks, absent := answer.Blocks[topic], Offset{Offset: NoCommit, Err: unsendable(topic)}
		found := make([]Offset, len(asked))
		for i, p := range asked {
			if block := blocks[p]; block != nil {
				found[i] = Offset{Offset: block.Offset, Metadata: block.Metadata, Err: c.refusal(block.Err, "Describe", "topic", topic)}
			} else {
				found[i] = absent
			}
		}
		offsets[topic] = found
	}
	return offsets, nil
}

func (c *Client) knownCoordinator(group string) (id int32, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.routes.coordinator(group)
}

func (c *Client) coordinator(ctx context.Context, group string) (int32, error) {
	if id, ok := c.knownCoordinator(group); ok {
		return id, nil
	}
	if len(group) > math.MaxInt16 {
		return -1, fmt.Errorf("the name of group %.40q is too long for Kafka", group)
	}
	answer, err := c.askAny(ctx, c.rotation(0), request{kind: kind{api: apiFindCoordinator}, connections: lookupConnections, send: func(b *sarama.Broker, version int16) (r reply, err error) {
		r.coordinator, err = b.FindCoordinator(&sarama.FindCoordinatorRequest{Version: version, CoordinatorKey: group})
		return r, err
	}})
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

// misrouted reports whether a failure at a group's coordinator may mean that the group has moved.
func misrouted(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrThrottled) {
		return false
	}
	switch code, refused := errors.AsType[sarama.KError](err); code {
	case sarama.ErrNotCoordinatorForConsumer, sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrRequestTimedOut,
		sarama.ErrNotLeaderForPartition, sarama.ErrLeaderNotAvailable, sarama.ErrUnknown:
		return true
	default:
		return !refused || errors.Is(err, ErrLogin)
	}
}

// distrust forgets that a broker coordinates a group, and has another broker
// asked first. One that is cut off from its cluster would go on naming itself.
func (c *Client) distrust(coordinator int32, group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes.forget(nil, []string{group})
	c.routes.askLast(coordinator)
}
