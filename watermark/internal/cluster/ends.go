package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/internal/core"
)

// ByLeader sorts partitions by the broker that leads them, which is -1 where none is known. It keeps their order.
func (c *Client) ByLeader(partitions map[string][]int32) map[int32]map[string][]int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	shares := map[int32]map[string][]int32{}
	for topic, all := range partitions {
		leaders := c.leaders[topic]
		for _, p := range all {
			leader := int32(-1)
			if p >= 0 && int(p) < len(leaders) {
				leader = leaders[p]
			}
			if shares[leader] == nil {
				shares[leader] = map[string][]int32{}
			}
			shares[leader][topic] = append(shares[leader][topic], p)
		}
	}
	return shares
}

// Ends returns the high watermark of each partition from its leader, or an error for it.
// Element [topic][i] answers partitions[topic][i].
func (c *Client) Ends(ctx context.Context, leader int32, partitions map[string][]int32) map[string][]core.Offset {
	var response *sarama.OffsetResponse
	addr, err := c.addr(leader)
	if err == nil {
		// The request reads uncommitted, or it would give the last stable offset.
		request := sarama.NewOffsetRequest(c.pool.config.Version)
		for topic, asked := range partitions {
			for _, p := range asked {
				request.AddBlock(topic, p, sarama.OffsetNewest, 1)
			}
		}
		response, err = call(ctx, c.pool, addr, func(b *sarama.Broker) (*sarama.OffsetResponse, error) {
			return b.GetAvailableOffsets(request)
		})
	}
	ends := map[string][]core.Offset{}
	for topic, asked := range partitions {
		for _, p := range asked {
			end := core.Offset{Err: err}
			if err == nil {
				end = endOf(response.GetBlock(topic, p), topic)
			}
			if end.Err != nil {
				end.Err = fmt.Errorf("reading the end of %q partition %d: %w", topic, p, end.Err)
			}
			ends[topic] = append(ends[topic], end)
		}
	}
	return ends
}

func endOf(block *sarama.OffsetResponseBlock, topic string) core.Offset {
	switch {
	case block == nil:
		return core.Offset{Err: errLeftOut}
	case block.Err == sarama.ErrNoError && block.Offset < 0:
		return core.Offset{Err: errors.New("the leader doesn't know it")}
	}
	return core.Offset{Offset: block.Offset, Err: refusal(block.Err, "Describe", "topic", topic)}
}

// TopicEnds returns the high watermarks of all of a topic's partitions, or an error if any is unknown.
func (c *Client) TopicEnds(ctx context.Context, topic string, partitions int) ([]int64, error) {
	all := make([]int32, partitions)
	for p := range all {
		all[p] = int32(p)
	}
	ends, errs := make([]int64, partitions), make([]error, partitions)
	var leaders sync.WaitGroup
	for leader, share := range c.ByLeader(map[string][]int32{topic: all}) {
		leaders.Go(func() {
			for i, end := range c.Ends(ctx, leader, share)[topic] {
				p := share[topic][i]
				ends[p], errs[p] = end.Offset, end.Err
			}
		})
	}
	leaders.Wait()
	return ends, cmp.Or(errs...)
}
