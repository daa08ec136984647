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

// ByLeader sorts items by the broker that leads their partitions, which is -1 where none is known.
func ByLeader[T any](c *Client, items []T, place func(T) core.Place) map[int32][]T {
	c.mu.Lock()
	defer c.mu.Unlock()
	shares := map[int32][]T{}
	for _, item := range items {
		leader, at := int32(-1), place(item)
		if leaders := c.leaders[at.Topic]; int(at.Partition) < len(leaders) {
			leader = leaders[at.Partition]
		}
		shares[leader] = append(shares[leader], item)
	}
	return shares
}

// Ends returns the high watermark of each place from its leader, or an error for it.
func (c *Client) Ends(ctx context.Context, leader int32, places []core.Place) map[core.Place]core.Offset {
	var response *sarama.OffsetResponse
	addr, err := c.addr(leader)
	if err == nil {
		// The request reads uncommitted, or it would give the last stable offset.
		request := sarama.NewOffsetRequest(c.pool.config.Version)
		for _, at := range places {
			request.AddBlock(at.Topic, at.Partition, sarama.OffsetNewest, 1)
		}
		response, err = call(ctx, c.pool, addr, func(b *sarama.Broker) (*sarama.OffsetResponse, error) {
			return b.GetAvailableOffsets(request)
		})
	}
	ends := make(map[core.Place]core.Offset, len(places))
	for _, at := range places {
		end := core.Offset{Err: err}
		if err == nil {
			end = endOf(response.GetBlock(at.Topic, at.Partition), at.Topic)
		}
		if end.Err != nil {
			end.Err = fmt.Errorf("reading the end of %q partition %d: %w", at.Topic, at.Partition, end.Err)
		}
		ends[at] = end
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
	places := make([]core.Place, partitions)
	for p := range places {
		places[p] = core.Place{Topic: topic, Partition: int32(p)}
	}
	ends, errs := make([]int64, partitions), make([]error, partitions)
	var leaders sync.WaitGroup
	for leader, share := range ByLeader(c, places, func(at core.Place) core.Place { return at }) {
		leaders.Go(func() {
			for at, end := range c.Ends(ctx, leader, share) {
				ends[at.Partition], errs[at.Partition] = end.Offset, end.Err
			}
		})
	}
	leaders.Wait()
	return ends, cmp.Or(errs...)
}
