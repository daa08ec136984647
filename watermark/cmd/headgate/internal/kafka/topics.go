package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// TopicBounds says where a topic's partitions start and end.
type TopicBounds struct {
	// ID is the topic's ID as Kafka's tools print it. It is empty before Kafka 2.8.
	ID string
	// Err is set if Kafka gave no metadata for the topic.
	Err error

	starts, ends []kafkaconn.Offset
}

// Partitions returns how many partitions the topic has.
func (t TopicBounds) Partitions() int { return len(t.starts) }

// Start returns a partition's oldest offset, or -1 and why that is unknown.
func (t TopicBounds) Start(partition int32) (int64, error) { return t.bound(t.starts, partition) }

// End returns a partition's high watermark, or -1 and why that is unknown.
func (t TopicBounds) End(partition int32) (int64, error) { return t.bound(t.ends, partition) }

func (t TopicBounds) bound(offsets []kafkaconn.Offset, partition int32) (int64, error) {
	if int(partition) >= len(offsets) {
		return -1, cmp.Or(t.Err, fmt.Errorf("a broker doesn't know partition %d yet", partition))
	}
	if err := offsets[partition].Err; err != nil {
		return -1, err
	}
	return offsets[partition].Offset, nil
}

// Bounds returns the bounds of each of the topics, with two requests to each leader.
func (c *Connection) Bounds(ctx context.Context, topics []string) map[string]TopicBounds {
	bounds := map[string]TopicBounds{}
	err := c.ask(ctx, topics, func(ctx context.Context, metadata kafkaconn.Metadata) error {
		for name, topic := range metadata.Topics {
			found := TopicBounds{
				Err:    topic.Err,
				starts: make([]kafkaconn.Offset, topic.Partitions),
				ends:   make([]kafkaconn.Offset, topic.Partitions),
			}
			if topic.ID != [16]byte{} {
				found.ID = base64.RawURLEncoding.EncodeToString(topic.ID[:])
			}
			bounds[name] = found
		}
		var leaders errgroup.Group
		for leader, share := range c.client.ByLeader(partitionsOf(metadata, topics...)) {
			leaders.Go(func() (failure error) {
				starts := c.client.OffsetsFrom(ctx, leader, kafkaconn.Oldest, share)
				ends := c.client.OffsetsFrom(ctx, leader, kafkaconn.End, share)
				for name, partitions := range share {
					for i, p := range partitions {
						bounds[name].starts[p] = starts[name][i]
						bounds[name].ends[p] = ends[name][i]
						failure = cmp.Or(failure, starts[name][i].Err, ends[name][i].Err)
					}
				}
				return failure
			})
		}
		return leaders.Wait()
	})
	for _, name := range topics {
		if _, found := bounds[name]; !found {
			bounds[name] = TopicBounds{Err: err}
		}
	}
	return bounds
}

// Denied returns those of the topics on which Kafka says that this login lacks a right. Before 2.3 it doesn't say.
func (c *Connection) Denied(ctx context.Context, right sarama.AclOperation, topics ...string) (denied []string, _ error) {
	err := c.ask(ctx, nil, func(ctx context.Context, _ kafkaconn.Metadata) (err error) {
		denied, err = c.client.Denied(ctx, right, topics...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot ask Kafka for this login's rights: %w", err)
	}
	return denied, nil
}
