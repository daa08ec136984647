package cluster

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Commits fills in a reading of a group's committed offsets.
func (c *Client) Commits(ctx context.Context, group string, r *core.Reading) {
	r.Coordinator, r.Err = c.coordinator(ctx, group)
	if r.Err == nil {
		r.Err = c.fetchOffsets(ctx, group, r)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Err == nil {
		c.coordinators[group] = r.Coordinator
	} else {
		delete(c.coordinators, group)
	}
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
func (c *Client) fetchOffsets(ctx context.Context, group string, r *core.Reading) error {
	addr, err := c.addr(r.Coordinator)
	if err != nil {
		return err
	}
	partitions := map[string][]int32{}
	for topic, offsets := range r.Offsets {
		partitions[topic] = make([]int32, len(offsets))
		for p := range offsets {
			partitions[topic][p] = int32(p)
		}
	}
	response, err := call(ctx, c.pool, addr, func(b *sarama.Broker) (*sarama.OffsetFetchResponse, error) {
		return b.FetchOffset(sarama.NewOffsetFetchRequest(c.pool.config.Version, group, partitions))
	})
	if err != nil {
		return err
	}
	// Apache Kafka answers for an unknown group with no commits, but other brokers with this error.
	unknown := response.GroupError() == sarama.ErrGroupIDNotFound
	if err := refusal(response.GroupError(), "Describe", "group", group); err != nil && !unknown {
		return err
	}
	for topic, offsets := range r.Offsets {
		for p := range offsets {
			switch block := response.GetBlock(topic, int32(p)); {
			case unknown:
				offsets[p].Offset = core.None
			case block == nil:
				offsets[p].Err = errLeftOut
			default:
				offsets[p] = core.Offset{Offset: block.Offset, Err: refusal(block.Err, "Describe", "topic", topic)}
			}
		}
	}
	return nil
}
