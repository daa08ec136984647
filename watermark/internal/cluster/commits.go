package cluster

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Commits returns a group's committed offsets, and the broker that was asked, or -1.
// offsets[topic][i] answers partitions[topic][i].
func (c *Client) Commits(ctx context.Context, group string, partitions map[string][]int32) (offsets map[string][]core.Offset, coordinator int32, err error) {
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
	response, _, err := askAny(ctx, c.pool, c.rotation(0), func(b *sarama.Broker) (*sarama.FindCoordinatorResponse, error) {
		return b.FindCoordinator(&sarama.FindCoordinatorRequest{Version: 1, CoordinatorKey: group, CoordinatorType: sarama.CoordinatorGroup})
	})
	if err != nil {
		return -1, err
	}
	if err := refusal(response.Err, "Describe", "group", group); err != nil {
		return -1, err
	}
	return response.Coordinator.ID(), nil
}

// fetchOffsets names every partition, since Kafka otherwise leaves out forbidden
// topics in silence. It doesn't ask for stable offsets, so a commit in an open
// transaction shows as the one before it.
func (c *Client) fetchOffsets(ctx context.Context, coordinator int32, group string, partitions map[string][]int32) (map[string][]core.Offset, error) {
	addr, err := c.addr(coordinator)
	if err != nil {
		return nil, err
	}
	response, err := call(ctx, c.pool, addr, func(b *sarama.Broker) (*sarama.OffsetFetchResponse, error) {
		return b.FetchOffset(sarama.NewOffsetFetchRequest(c.pool.config.Version, group, partitions))
	})
	if err != nil {
		return nil, err
	}
	// Apache Kafka answers for an unknown group with no commits, but other brokers with this error.
	unknown := response.GroupError() == sarama.ErrGroupIDNotFound
	if err := refusal(response.GroupError(), "Describe", "group", group); err != nil && !unknown {
		return nil, err
	}
	all := map[string][]core.Offset{}
	for topic, asked := range partitions {
		offsets := make([]core.Offset, len(asked))
		for i, p := range asked {
			switch block := response.GetBlock(topic, p); {
			case unknown:
				offsets[i].Offset = core.None
			case block == nil:
				offsets[i].Err = errLeftOut
			default:
				offsets[i] = core.Offset{Offset: block.Offset, Err: refusal(block.Err, "Describe", "topic", topic)}
			}
		}
		all[topic] = offsets
	}
	return all, nil
}
