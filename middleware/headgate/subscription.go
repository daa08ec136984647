package headgate

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/commit"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/watermark"
)

// rejudgeEvery bounds the age of the verdict on a message that nobody has taken yet.
const rejudgeEvery = 100 * time.Millisecond

// subscription stands between a kafka.Subscriber's output and the user. That is
// the one place that first deliveries and resends both pass, and the last before
// the handover. Watermill has one message out for each partition, so holding it
// holds the partition.
type subscription struct {
	*Subscriber

	ctx   context.Context
	topic string
	out   chan *message.Message
	held  sync.WaitGroup
	start startingPoint

	lanesMu sync.Mutex
	lanes   map[int32]*lane
}

// lane is a partition, for as long as it is ours.
type lane struct {
	cursor *watermark.Cursor
	owned  context.Context // Ends when the partition is revoked.
	// giveUp makes Watermill let go of a message without marking it.
	giveUp func(*message.Message)
}

func newSubscription(ctx context.Context, s *Subscriber, topic string) *subscription {
	return &subscription{
		Subscriber: s, ctx: ctx, topic: topic, out: make(chan *message.Message), lanes: map[int32]*lane{},
		start: startingPoint{config: s.config, logger: s.logger},
	}
}

// open gives the subscription a kafka.Subscriber of its own, so that its tracer
// knows whose claims it sees. Ending the context is all that it takes to close it.
func (s *subscription) open() (<-chan *message.Message, error) {
	config := s.config
	config.Tracer = hook.Around(config, func(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
		return commit.Handler(claimHandler{h, s}, commit.Config{Subscriber: s.config, Logger: s.logger})
	})
	inner, err := kafka.NewSubscriber(config, s.logger)
	if err != nil {
		return nil, err
	}
	return inner.Subscribe(s.ctx, s.topic)
}

func (s *subscription) run(in <-chan *message.Message) {
	defer close(s.out)
	defer s.start.close()
	defer s.held.Wait()
	rejudge := time.NewTicker(rejudgeEvery)
	defer rejudge.Stop()

	for msg := range in {
		partition, _ := kafka.MessagePartitionFromCtx(msg.Context())
		offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
		l := s.lane(partition)
		delivery, passed := l.cursor.Arrive(offset)
		if passed && l.owned.Err() == nil {
			select {
			case s.out <- msg:
				continue
			default:
			}
			select {
			case s.out <- msg:
				continue
			case <-rejudge.C:
			}
		}
		s.held.Add(1)
		go s.hold(l, msg, delivery)
	}
}

// hold hands the message over when it may pass, or gives it up when the partition goes.
func (s *subscription) hold(l *lane, msg *message.Message, delivery watermark.Delivery) {
	defer s.held.Done()
	msgCtx := msg.Context()
	ctx, cancel := context.WithCancel(msgCtx)
	defer cancel()
	defer context.AfterFunc(l.owned, cancel)()

	timestamp, _ := kafka.MessageTimestampFromCtx(msgCtx)
	for ctx.Err() == nil && l.owned.Err() == nil {
		early, err := delivery.Wait(ctx, timestamp)
		if err != nil {
			break
		}
		msg.SetContext(msgCtx)
		if early != nil {
			msg.SetContext(withEarly(msgCtx, *early))
		}
		select {
		case s.out <- msg:
			return
		case <-time.After(rejudgeEvery):
		case <-ctx.Done():
		}
	}
	l.giveUp(msg)
}

// lane returns a partition's lane. With no group there are no claims, and a partition is ours to the end.
func (s *subscription) lane(partition int32) *lane {
	s.lanesMu.Lock()
	l := s.lanes[partition]
	s.lanesMu.Unlock()
	if l == nil {
		l = s.newLane(s.ctx, partition, func(*message.Message) {})
	}
	return l
}

func (s *subscription) newLane(owned context.Context, partition int32, giveUp func(*message.Message)) *lane {
	// It can't fail, since Subscribe has covered the topic.
	cursor, _ := s.gate.watch.NewCursor(s.topic, partition, watermill.LogFields{"consumer_group": s.config.ConsumerGroup})
	l := &lane{cursor: cursor, owned: owned, giveUp: giveUp}
	s.lanesMu.Lock()
	defer s.lanesMu.Unlock()
	s.lanes[partition] = l
	return l
}
