package cluster

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Commits returns a group's committed offsets, and the broker that was asked, or -1.
// offsets[topic][i] answers partitions[topic][i].
func (c *Client) Commits(ctx context.Context, group string, partitions map[string][]int32) (offsets map[string][]reading.Offset, coordinator int32, err error) {
	coordinator, err = c.coordinator(ctx, group)
	if err == nil {
		offsets, err = c.fetchOffsets(ctx, coordinator, group, partitions)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.coordinators[group] = coordinator
	} else {
		delete(c.coordinators, group)
	}
	return offsets, coordinator, err
}

func (c *Client) coordinator(ctx context.Context, group string) (int32, error) {
	c.mu.Lock()
	id, known := c.coordinators[group]
	_, listed := c.brokers[id]
	c.mu.Unlock()
	if known && listed {
		return id, nil
	}
	response, _, err := askAny(ctx, c.rotation(0), func(ctx context.Context, addr string) (*kmsg.FindCoordinatorResponse, error) {
		return send[*kmsg.FindCoordinatorResponse](ctx, c.pool(addr), request{body: &kmsg.FindCoordinatorRequest{CoordinatorKey: group}}, c.timeout)
	})
	if err != nil {
		return -1, c.explain(err)
	}
	if err := refusal(response.ErrorCode, "Describe", "group", group); err != nil {
		return -1, err
	}
	if response.NodeID < 0 || response.Host == "" {
		return -1, fmt.Errorf("group %q has no coordinator in Kafka's answer", group)
	}
	return response.NodeID, nil
}

// fetchOffsets names every partition, since Kafka otherwise leaves out forbidden
// topics in silence. It doesn't ask for stable offsets, so a commit in an open
// transaction shows as the one before it.
func (c *Client) fetchOffsets(ctx context.Context, coordinator int32, group string, partitions map[string][]int32) (map[string][]reading.Offset, error) {
	body := &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{}} // Nil would ask for all.
	for topic, asked := range partitions {
		if unsendable(topic) == nil {
			body.Topics = append(body.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: asked})
		}
	}
	response, err := ask[*kmsg.OffsetFetchResponse](ctx, c, coordinator, request{body: body, group: group})
	if err != nil {
		return nil, err
	}
	type answer = kmsg.OffsetFetchResponseTopicPartition
	answers := map[string][]answer{}
	// Apache Kafka answers for an unknown group with no commits, but other brokers with this error.
	if sarama.KError(response.ErrorCode) != sarama.ErrGroupIDNotFound {
		if err := refusal(response.ErrorCode, "Describe", "group", group); err != nil {
			return nil, err
		}
		for _, t := range response.Topics {
			answers[t.Topic] = extend(answers[t.Topic], t.Partitions)
		}
	}
	offsets := make(map[string][]reading.Offset, len(partitions))
	for topic, asked := range partitions {
		// Some brokers leave out a partition that has no commit.
		absent := reading.Offset{Offset: reading.None, Err: unsendable(topic)}
		offsets[topic] = inOrder(asked, answers[topic], func(a *answer) int32 { return a.Partition }, func(a *answer) reading.Offset {
			return reading.Offset{Offset: a.Offset, Err: refusal(a.ErrorCode, "Describe", "topic", topic)}
		}, absent)
	}
	return offsets, nil
}
