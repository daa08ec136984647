package headgate

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/commit"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/middleware/internal/owngroup"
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

	ctx          context.Context
	topic        string
	out          chan *message.Message
	client       *owngroup.Client
	wrongCluster wrongCluster
	running      sync.WaitGroup

	partitionsMu sync.Mutex
	partitions   map[int32]*ownedPartition
	copiers      map[int32]*copier // They outlast a rebalance, so that a message which comes back isn't copied again.
}

// ownedPartition is a partition, for as long as it is ours.
type ownedPartition struct {
	judge judge
	owned context.Context // Ends when the partition is revoked.
	// giveUp makes Watermill let go of a message without marking it.
	giveUp func(*message.Message)
}

func newSubscription(ctx context.Context, subscriber *Subscriber, topic string) *subscription {
	s := &subscription{
		Subscriber: subscriber, ctx: ctx, topic: topic, out: make(chan *message.Message),
		partitions: map[int32]*ownedPartition{}, copiers: map[int32]*copier{},
		client: owngroup.NewClient(subscriber.config, subscriber.gate.tracker.ClusterID()),
	}
	s.wrongCluster = wrongCluster{subscription: s, hold: s.gate.ownHolds.newHold()}
	return s
}

// open gives the subscription a kafka.Subscriber of its own, so that its tracer
// knows whose claims it sees. Ending the context is all that it takes to close it.
func (s *subscription) open() (<-chan *message.Message, error) {
	config, clusterID := s.config, s.gate.tracker.ClusterID()
	// Without full metadata sarama connects only later, too late for Subscribe to fail.
	if !config.OverwriteSaramaConfig.Metadata.Full {
		if wrong, ok := errors.AsType[*owngroup.WrongClusterError](s.client.Ping(s.ctx)); ok {
			return nil, wrong
		}
	}
	config.OverwriteSaramaConfig = hook.OwnSaramaConfig(config)
	// With it off, a commit that is out of range would stop the group before start could mend it.
	config.OverwriteSaramaConfig.Consumer.Group.ResetInvalidOffsets = true
	if s.gate.rechecks.reads(s.topic) {
		// The topic is empty until an incident, so the group may have no commit when the first copies come.
		config.OverwriteSaramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
		config.Unmarshaler = holdingUnmarshaler{s}
	}
	owngroup.KeepToCluster(config.OverwriteSaramaConfig, clusterID, s.wrongCluster.checked)
	config.Tracer = resumingTracer{hook.Around(config, func(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
		return commit.Handler(claimHandler{h, s}, commit.Config{Subscriber: s.config, ClusterID: clusterID, Logger: s.logger})
	}), s}
	inner, err := kafka.NewSubscriber(config, s.logger)
	if err != nil {
		return nil, err
	}
	return inner.Subscribe(s.ctx, s.topic)
}

// end comes after the context has ended, whether or not the subscription ever ran.
func (s *subscription) end() {
	s.running.Wait()
	s.client.Disconnect()
	s.wrongCluster.end()
	for _, p := range s.partitions { // With no group, no claim has closed them.
		p.judge.close()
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
		delivery, passed := p.judge.arrive(msg, offset)
		if passed && p.owned.Err() == nil {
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
		go s.hold(p, msg, offset, delivery)
	}
}

// hold hands the message over when it may pass, or gives it up when the partition goes.
func (s *subscription) hold(p *ownedPartition, msg *message.Message, offset int64, delivery watermark.Delivery) {
	defer s.running.Done()
	msgCtx := msg.Context()
	ctx, cancel := context.WithCancel(msgCtx)
	defer cancel()
	defer context.AfterFunc(p.owned, cancel)()

	for ctx.Err() == nil && p.owned.Err() == nil {
		msg.SetContext(msgCtx)
		early, err := p.judge.wait(ctx, &delivery, msg, offset)
		if err != nil {
			break
		}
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
	p.giveUp(msg)
}

// partition returns one that is ours. With no group there are no claims, and a partition is ours to the end.
func (s *subscription) partition(partition int32) *ownedPartition {
	s.partitionsMu.Lock()
	p := s.partitions[partition]
	s.partitionsMu.Unlock()
	if p == nil {
		p = s.own(s.ctx, partition, func(*message.Message) {})
	}
	return p
}

func (s *subscription) own(owned context.Context, partition int32, giveUp func(*message.Message)) *ownedPartition {
	s.partitionsMu.Lock()
	defer s.partitionsMu.Unlock()
	p := &ownedPartition{judge: s.newJudge(partition), owned: owned, giveUp: giveUp}
	s.partitions[partition] = p
	return p
}

// newJudge is called with partitionsMu held.
func (s *subscription) newJudge(partition int32) judge {
	if s.gate.rechecks.reads(s.topic) {
		return &copyJudge{subscription: s, partition: partition, cursors: map[cursorKey]*watermark.Cursor{}}
	}
	if s.copiers[partition] == nil {
		s.copiers[partition] = s.gate.newCopier(s.topic, partition, watermark.HeldMessage{ConsumerGroup: s.config.ConsumerGroup})
	}
	// It can't fail, since Subscribe has covered the topic.
	cursor, _ := s.gate.watch.NewCursor(s.topic, partition, watermill.LogFields{"consumer_group": s.config.ConsumerGroup})
	return &liveJudge{s.copiers[partition], cursor}
}

func (s *subscription) fields(partition int32) watermill.LogFields {
	return watermill.LogFields{"topic": s.topic, "partition": partition, "consumer_group": s.config.ConsumerGroup}
}

func (s *subscription) ownHold(partition int32, offset int64, state watermark.State, detail string) watermark.OwnHold {
	return watermark.OwnHold{
		Topic: s.topic, Partition: partition, State: state, Detail: detail,
		Held: watermark.HeldMessage{Offset: offset, Since: time.Now(), ConsumerGroup: s.config.ConsumerGroup},
	}
}
