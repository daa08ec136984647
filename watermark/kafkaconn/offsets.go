package kafkaconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
)

// Bound is one of a log's two ends.
type Bound int64

// The bounds.
const (
	Oldest = Bound(sarama.OffsetOldest)
	End    = Bound(sarama.OffsetNewest) // The high watermark.
)

func (b Bound) String() string {
	if b == Oldest {
		return "oldest offset"
	}
	return "end"
}

// Offsets returns a bound of each of a topic's partitions, or an error for it. It asks their leaders at once.
func (c *Client) Offsets(ctx context.Context, bound Bound, topic string, partitions []int32) map[int32]Offset {
	offsets := make(map[int32]Offset, len(partitions))
	var mu sync.Mutex
	var leaders sync.WaitGroup
	for leader, share := range c.ByLeader(Partitions{topic: partitions}) {
		leaders.Go(func() {
			found := c.OffsetsFrom(ctx, leader, bound, share)[topic]
			mu.Lock()
			defer mu.Unlock()
			for i, p := range share[topic] {
				offsets[p] = found[i]
			}
		})
	}
	leaders.Wait()
	return offsets
}

// OffsetsFrom is as Offsets, for one leader's share. Element [topic][i] answers partitions[topic][i].
func (c *Client) OffsetsFrom(ctx context.Context, leader int32, bound Bound, partitions Partitions) map[string][]Offset {
	answer, err := c.ask(ctx, leader, request{kind: kind{api: apiListOffsets}, send: func(b *sarama.Broker, version int16) (r reply, err error) {
		body := &sarama.OffsetRequest{Version: version} // It reads uncommitted, or the end would be the last stable offset.
		for topic, asked := range partitions {
			if unsendable(topic) == nil {
				for _, p := range asked {
					body.AddBlock(topic, p, int64(bound), 1)
				}
			}
		}
		r.offsets, err = b.GetAvailableOffsets(body)
		return r, err
	}})
	offsets := make(map[string][]Offset, len(partitions))
	for topic, asked := range partitions {
		var blocks map[int32]*sarama.OffsetResponseBlock
		if err == nil {
			blocks = answer.offsets.Blocks[topic]
		}
		absent := fmt.Errorf("reading the %s of %.*q: %w", bound, maxTopicName, topic, cmp.Or(unsendable(topic), err, errPartitionLeftOut))
		found := make([]Offset, len(asked))
		for i, p := range asked {
			if block := blocks[p]; block == nil {
				found[i].Err = absent
			} else if block.Err != sarama.ErrNoError || block.Offset < 0 {
				cause := cmp.Or(c.refusal(block.Err, "Describe", "topic", topic), errors.New("the leader doesn't know it"))
				found[i].Err = fmt.Errorf("reading the %s of %q partition %d: %w", bound, topic, p, cause)
			} else {
				found[i].Offset = block.Offset
			}
		}
		offsets[topic] = found
	}
	return offsets
}
