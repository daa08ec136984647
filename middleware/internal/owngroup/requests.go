package owngroup

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
)

// NoCommit is the offset of a partition on which the group has no commit.
const NoCommit = -1

// ErrUnanswered marks a commit that got no reply. It may still take effect, and later than the next one.
var ErrUnanswered = errors.New("the commit got no reply")

// Partition names a partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// Offset is what is committed for a partition.
type Offset struct {
	Next     int64
	Metadata string
}

// Commit is one request of a group's member.
type Commit struct {
	MemberID   string
	Generation int32
	Offsets    map[Partition]Offset
}

// Ping returns nil once a broker of the client's cluster has answered.
func (c *Client) Ping(ctx context.Context) error {
	return c.inTurn(ctx, func() error {
		defer c.disconnectAllBut(c.coordinator)
		_, err := askAny(ctx, c, describe(c.config.Version))
		return err
	})
}

// Connect finds the group's coordinator and logs in to it, unless that is done.
func (c *Client) Connect(ctx context.Context) error {
	return c.inTurn(ctx, func() error { return c.connectToCoordinator(ctx) })
}

func (c *Client) connectToCoordinator(ctx context.Context) error {
	if c.coordinator == "" {
		request := &sarama.FindCoordinatorRequest{CoordinatorKey: c.group, CoordinatorType: sarama.CoordinatorGroup}
		if c.config.Version.IsAtLeast(sarama.V0_11_0_0) {
			request.Version = 1
		}
		found, err := askAny(ctx, c, func(b *sarama.Broker) (*sarama.FindCoordinatorResponse, error) { return b.FindCoordinator(request) })
		switch {
		case err != nil:
		case found.Err != sarama.ErrNoError:
			err = found.Err
		case found.Coordinator == nil:
			err = sarama.ErrConsumerCoordinatorNotAvailable
		}
		if err != nil {
			return fmt.Errorf("cannot find the group's coordinator: %w", err)
		}
		c.coordinator = found.Coordinator.Addr()
		c.disconnectAllBut(c.coordinator)
	}
	return c.connect(ctx, c.coordinator)
}

// refused notes an error in the coordinator's reply, and returns it.
func (c *Client) refused(code sarama.KError) error {
	switch code {
	case sarama.ErrNotCoordinatorForConsumer, sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrRequestTimedOut,
		sarama.ErrNotLeaderForPartition, sarama.ErrLeaderNotAvailable, sarama.ErrUnknown:
		if c.coordinator != "" {
			c.distrust(c.coordinator)
		}
	}
	return code
}

// Commit returns the partitions that were committed, and an error unless that is all of them.
func (c *Client) Commit(ctx context.Context, commit Commit) (committed []Partition, _ error) {
	request := sarama.NewOffsetCommitRequest(&c.config, c.group)
	request.ConsumerID, request.ConsumerGroupGeneration = commit.MemberID, commit.Generation
	if id := c.config.Consumer.Group.InstanceId; id != "" {
		request.GroupInstanceId = &id
	}
	for p, offset := range commit.Offsets {
		request.AddBlockWithLeaderEpoch(p.Topic, p.Index, offset.Next, -1, sarama.ReceiveTime, offset.Metadata)
	}
	err := c.inTurn(ctx, func() error {
		if err := c.connectToCoordinator(ctx); err != nil {
			return err
		}
		response, err := ask(ctx, c, c.coordinator, func(b *sarama.Broker) (*sarama.OffsetCommitResponse, error) { return b.CommitOffset(request) })
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnanswered, err)
		}
		for p := range commit.Offsets {
			switch code, answered := response.Errors[p.Topic][p.Index]; {
			case !answered:
				err = sarama.ErrIncompleteResponse
			case code != sarama.ErrNoError:
				err = c.refused(code)
			default:
				committed = append(committed, p)
			}
		}
		return err
	})
	return committed, err
}

// Committed returns the group's commit on each partition, or NoCommit.
func (c *Client) Committed(ctx context.Context, partitions ...Partition) (map[Partition]int64, error) {
	byTopic, commits := map[string][]int32{}, map[Partition]int64{}
	for _, p := range partitions {
		byTopic[p.Topic], commits[p] = append(byTopic[p.Topic], p.Index), NoCommit
	}
	request := sarama.NewOffsetFetchRequest(c.config.Version, c.group, byTopic)
	return commits, c.inTurn(ctx, func() error {
		if err := c.connectToCoordinator(ctx); err != nil {
			return err
		}
		response, err := ask(ctx, c, c.coordinator, func(b *sarama.Broker) (*sarama.OffsetFetchResponse, error) { return b.FetchOffset(request) })
		switch {
		case err != nil:
			return err
		case response.GroupError() == sarama.ErrGroupIDNotFound:
			return nil
		case response.GroupError() != sarama.ErrNoError:
			return c.refused(response.GroupError())
		}
		for _, p := range partitions {
			// Some services leave out a partition with no commit.
			if block := response.GetBlock(p.Topic, p.Index); block != nil {
				if block.Err != sarama.ErrNoError {
					return c.refused(block.Err)
				}
				commits[p] = block.Offset
			}
		}
		return nil
	})
}

// Bounds returns a partition's oldest offset and its end.
func (c *Client) Bounds(ctx context.Context, p Partition) (oldest, end int64, _ error) {
	err := c.inTurn(ctx, func() error {
		leader, err := c.leader(ctx, p)
		if err != nil {
			return err
		}
		if oldest, err = c.listOffset(ctx, leader, p, sarama.OffsetOldest); err != nil {
			return err
		}
		end, err = c.listOffset(ctx, leader, p, sarama.OffsetNewest)
		return err
	})
	return oldest, end, err
}

func (c *Client) leader(ctx context.Context, p Partition) (addr string, _ error) {
	metadata, err := askAny(ctx, c, describe(c.config.Version, p.Topic))
	if err != nil {
		return "", err
	}
	for _, topic := range metadata.Topics {
		if topic.Err != sarama.ErrNoError {
			return "", topic.Err
		}
		for _, partition := range topic.Partitions {
			for _, b := range metadata.Brokers {
				if partition.ID == p.Index && b.ID() == partition.Leader {
					return b.Addr(), nil
				}
			}
		}
	}
	return "", sarama.ErrLeaderNotAvailable
}

func (c *Client) listOffset(ctx context.Context, leader string, p Partition, which int64) (int64, error) {
	request := sarama.NewOffsetRequest(c.config.Version)
	request.AddBlock(p.Topic, p.Index, which, 1)
	response, err := ask(ctx, c, leader, func(b *sarama.Broker) (*sarama.OffsetResponse, error) { return b.GetAvailableOffsets(request) })
	if err != nil {
		return 0, err
	}
	switch block := response.GetBlock(p.Topic, p.Index); {
	case block != nil && block.Err != sarama.ErrNoError:
		return 0, block.Err
	case block == nil || len(block.Offsets) != 1:
		return 0, sarama.ErrIncompleteResponse
	default:
		return block.Offsets[0], nil
	}
}
