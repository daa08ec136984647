package headgate

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/claim"
	"github.com/headgate/headgate/middleware/internal/judge"
)

// rejudgeEvery bounds the age of the verdict on a message that nobody has taken yet.
const rejudgeEvery = 100 * time.Millisecond

// subscription stands between a kafka.Subscriber's output and the user. That is
// the one place that first deliveries and resends both pass, and the last before
// the handover. Watermill has one message out for each partition, so holding it
// holds the partition.
type subscription struct {
	*Subscriber

	ctx      context.Context
	topic    string
	out      chan *message.Message
	consumer *claim.Consumer
	running  sync.WaitGroup

	partitionsMu sync.Mutex
	partitions   map[int32]*ownedPartition
	newJudge     judge.Maker
}

// ownedPartition is a partition, for as long as it is ours.
type ownedPartition struct {
	judge.Judge
	claim.Lease
}

// newSubscription returns one that lasts until ctx ends.
func newSubscription(ctx context.Context, subscriber *Subscriber, topic string) *subscription {
	gate, config := subscriber.gate, subscriber.config
	s := &subscription{
		Subscriber: subscriber, ctx: ctx, topic: topic, out: make(chan *message.Message),
		partitions: map[int32]*ownedPartition{}, newJudge: gate.judges(),
	}
	if gate.hasCopies(topic) {
		config = gate.copies.Reading(config, func(partition int32) context.Context { return s.partition(partition).Owned })
	}
	s.consumer = claim.NewConsumer(context.WithValue(ctx, subscriptionKey{}, s), claim.Config{
		Subscriber: config, Topic: topic, ClusterID: gate.tracker.ClusterID(), OwnHolds: &gate.ownHolds, Losses: &gate.losses, Logger: s.logger,
		Own: func(partition int32, lease claim.Lease) claim.Owner { return s.own(partition, lease) },
	})
	return s
}

// end comes after the context has ended, whether or not the subscription ever ran.
func (s *subscription) end() {
	s.running.Wait()
	s.consumer.Close()
	for _, p := range s.partitions { // With no group, no claim has closed them.
		p.Close()
	}
	s.gate.watch.Uncover(s.topic)
	close(s.out)
}

func (s *subscription) run(in <-chan *message.Message) {
	rejudge := time.NewTicker(rejudgeEvery)
	defer rejudge.Stop()

	for msg := range in {
		partition, _ := kafka.MessagePartitionFromCtx(msg.Context())
		offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
		p := s.partition(partition)
		delivery, passed := p.Arrive(msg, offset)
		if passed && p.Owned.Err() == nil {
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
		s.running.Add(1)
		go s.hold(p, judge.Arrival{Msg: msg, Offset: offset, Delivery: delivery})
	}
}

// hold hands the message over when it may pass, or gives it up when the partition goes.
func (s *subscription) hold(p *ownedPartition, a judge.Arrival) {
	defer s.running.Done()
	msgCtx := a.Msg.Context()
	ctx, cancel := context.WithCancel(msgCtx)
	defer cancel()
	defer context.AfterFunc(p.Owned, cancel)()

	for ctx.Err() == nil && p.Owned.Err() == nil {
		a.Msg.SetContext(msgCtx)
		if _, err := a.Await(ctx, p.Judge); err != nil {
			break
		}
		select {
		case s.out <- a.Msg:
			return
		case <-time.After(rejudgeEvery):
		case <-ctx.Done():
		}
	}
	p.GiveUp(a.Msg)
}

// partition returns one that is ours. With no group there are no claims, and a partition is ours to the end.
func (s *subscription) partition(partition int32) *ownedPartition {
	s.partitionsMu.Lock()
	p := s.partitions[partition]
	s.partitionsMu.Unlock()
	if p == nil {
		p = s.own(partition, claim.Lease{Owned: s.ctx, GiveUp: func(*message.Message) {}})
	}
	return p
}

func (s *subscription) own(partition int32, lease claim.Lease) *ownedPartition {
	s.partitionsMu.Lock()
	defer s.partitionsMu.Unlock()
	// It can't fail, since Subscribe has covered the topic.
	j, _ := s.newJudge(judge.Reader{Topic: s.topic, Partition: partition, ConsumerGroup: s.config.ConsumerGroup})
	s.partitions[partition] = &ownedPartition{j, lease}
	return s.partitions[partition]
}
