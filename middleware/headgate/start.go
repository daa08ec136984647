package headgate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
)

// startingPoint looks after a claim that sarama starts at Offsets.Initial, by
// default the newest offset. That is so in two cases, which only the group's own
// commit tells apart, and each can lose messages:
//
//   - A new group that has only held has no commit, and the next owner would start
//     at the newest offset again. So the first message's own offset is committed.
//   - Retention has deleted the committed offset, and what is left would be skipped
//     too. So the oldest offset is committed, and the claim starts again from it.
type startingPoint struct {
	config kafka.SubscriberConfig
	logger watermill.LoggerAdapter

	mu     sync.Mutex
	client sarama.Client // Made when first needed.
	closed bool
}

// settle reports whether the claim may go on. If not, returning from it makes sarama rejoin.
func (s *startingPoint) settle(owned context.Context, sess sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim, first <-chan int64) bool {
	fields := watermill.LogFields{"topic": c.Topic(), "partition": c.Partition(), "consumer_group": s.config.ConsumerGroup}
	retry := func(attempt func(sarama.Client) error) bool {
		for pause := 50 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
			err := s.attempt(owned, attempt)
			if err == nil || owned.Err() != nil {
				return err == nil
			}
			if pause > time.Second {
				s.logger.Error("Holding a partition until its starting offset is committed", err, fields)
			}
			select {
			case <-time.After(pause):
			case <-owned.Done():
				return false
			}
		}
	}
	commit := func(offset int64) bool {
		sess.MarkOffset(c.Topic(), c.Partition(), offset, "")  // Only raises.
		sess.ResetOffset(c.Topic(), c.Partition(), offset, "") // Only lowers.
		return retry(func(client sarama.Client) error {
			sess.Commit() // Reports no error, so read it back.
			committed, err := s.committed(client, c)
			if err == nil && committed != offset {
				err = fmt.Errorf("the commit of offset %d has not taken effect", offset)
			}
			return err
		})
	}

	var committed, oldest, newest int64
	if !retry(func(client sarama.Client) (err error) {
		if committed, err = s.committed(client, c); err != nil || committed < 0 {
			return err
		}
		if oldest, err = client.GetOffset(c.Topic(), c.Partition(), sarama.OffsetOldest); err != nil {
			return err
		}
		newest, err = client.GetOffset(c.Topic(), c.Partition(), sarama.OffsetNewest)
		return err
	}) {
		return false
	}

	if committed < 0 || committed > newest {
		offset, arrived := <-first
		return arrived && commit(offset)
	}
	if committed >= oldest {
		return false // The commit came after the session had looked.
	}
	s.logger.Error("Messages were deleted before they were handled; resuming at the oldest left",
		fmt.Errorf("offsets %d to %d of topic %q partition %d are lost", committed, oldest-1, c.Topic(), c.Partition()),
		fields.Add(watermill.LogFields{"first_lost": committed, "last_lost": oldest - 1}))
	return commit(oldest) && c.InitialOffset() == sarama.OffsetOldest
}

// attempt doesn't wait for f once the partition is gone, since sarama's calls can't be cancelled.
func (s *startingPoint) attempt(owned context.Context, f func(sarama.Client) error) error {
	done := make(chan error, 1)
	go func() {
		client, err := s.connect()
		if err == nil {
			err = f(client)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-owned.Done():
		return owned.Err()
	}
}

func (s *startingPoint) connect() (client sarama.Client, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, sarama.ErrClosedClient
	}
	if s.client == nil {
		config := *s.config.OverwriteSaramaConfig
		config.MetricRegistry = sarama.NewConfig().MetricRegistry
		config.Metadata.Full, config.Metadata.AllowAutoTopicCreation, config.Metadata.RefreshFrequency = false, false, 0
		s.client, err = sarama.NewClient(s.config.Brokers, &config)
	}
	return s.client, err
}

func (s *startingPoint) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.client != nil {
		_ = s.client.Close()
	}
}

// committed returns our own group's commit, or -1 if it has none.
func (s *startingPoint) committed(client sarama.Client, c sarama.ConsumerGroupClaim) (int64, error) {
	group := s.config.ConsumerGroup
	coordinator, err := client.Coordinator(group)
	if err != nil {
		return 0, err
	}
	response, err := coordinator.FetchOffset(sarama.NewOffsetFetchRequest(client.Config().Version, group, map[string][]int32{c.Topic(): {c.Partition()}}))
	if err == nil {
		switch block := response.GetBlock(c.Topic(), c.Partition()); {
		case response.GroupError() == sarama.ErrGroupIDNotFound:
			return -1, nil
		case response.GroupError() != sarama.ErrNoError:
			err = response.GroupError()
		case block == nil:
			err = sarama.ErrIncompleteResponse
		case block.Err != sarama.ErrNoError:
			err = block.Err
		default:
			return block.Offset, nil
		}
	}
	// A failure may have spoilt the connection, or moved the coordinator.
	_ = coordinator.Close()
	return 0, errors.Join(err, client.RefreshCoordinator(group))
}
