package headgate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
)

// Subscriber is a kafka.Subscriber that holds messages before it hands them over.
type Subscriber struct {
	gate      *Gate
	config    kafka.SubscriberConfig
	logger    watermill.LoggerAdapter
	plain     *kafka.Subscriber // For ungated topics, and all that isn't a subscription.
	closeMade func() error      // Closes what the package's NewSubscriber made for it.

	mu            sync.Mutex // Orders Subscribe and Close.
	closing       context.Context
	close         context.CancelFunc
	subscriptions sync.WaitGroup
}

var (
	_ message.Subscriber           = (*Subscriber)(nil)
	_ message.SubscribeInitializer = (*Subscriber)(nil)
)

// admittedKey is in the context of every message from a gate's subscriber. Its value is the topic.
type admittedKey struct{ gate *Gate }

// NewSubscriber takes the place of kafka.NewSubscriber. A held message is given
// up at a rebalance, and goes to the partition's next owner. A group with no
// commit first commits the offset that it starts from, so that it comes back there.
func (g *Gate) NewSubscriber(config kafka.SubscriberConfig, logger watermill.LoggerAdapter) (*Subscriber, error) {
	if slices.Contains(g.groups, config.ConsumerGroup) {
		return nil, fmt.Errorf("consumer group %q would wait for itself forever: remove it from the gate's dependencies, "+
			"or give this subscriber a gate of its own", config.ConsumerGroup)
	}
	logger = orNop(logger)
	if config.OverwriteSaramaConfig == nil {
		config.OverwriteSaramaConfig = kafka.DefaultSaramaSubscriberConfig()
	}
	plain, err := kafka.NewSubscriber(config, logger)
	if err != nil {
		return nil, err
	}
	s := &Subscriber{gate: g, config: config, logger: logger, plain: plain, closeMade: func() error { return nil }}
	s.closing, s.close = context.WithCancel(context.Background())
	return s, nil
}

// Gate returns the subscriber's gate, for its status, metrics and waivers.
func (s *Subscriber) Gate() *Gate { return s.gate }

// Subscribe fails if the topic is neither covered by a dependency nor ungated, or if
// the subscriber's brokers are of another cluster than the tracker's. It logs an
// error for a dependency that has never committed on a topic with records.
//
// The topic of [Config.Recheck] needs no dependency, and a new group reads it from the oldest offset.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if slices.Contains(s.gate.ungated, topic) {
		return s.plain.Subscribe(ctx, topic)
	}
	if !s.gate.hasCopies(topic) { // A copy's cursor covers its original's topic.
		if err := s.gate.watch.Cover(topic); err != nil {
			return nil, errUncovered(err)
		}
	}
	s.mu.Lock()
	if s.closing.Err() != nil {
		s.mu.Unlock()
		s.gate.watch.Uncover(topic)
		return nil, errors.New("subscriber closed")
	}
	s.subscriptions.Add(1)
	s.mu.Unlock()

	ctx, cancel := context.WithCancel(context.WithValue(ctx, admittedKey{s.gate}, topic))
	stop := context.AfterFunc(s.closing, cancel)
	sub := newSubscription(ctx, s, topic)
	done := func() {
		stop()
		cancel()
		sub.end()
		s.subscriptions.Done()
	}
	in, err := sub.consumer.Open()
	if err != nil {
		done()
		return nil, err
	}
	go func() {
		defer done()
		sub.run(in)
	}()
	return sub.out, nil
}

// SubscribeInitialize creates the topic, as kafka.Subscriber does.
func (s *Subscriber) SubscribeInitialize(topic string) error {
	return s.plain.SubscribeInitialize(topic)
}

// PartitionOffset returns the end of each of the topic's partitions, as kafka.Subscriber does.
func (s *Subscriber) PartitionOffset(topic string) (kafka.PartitionOffset, error) {
	return s.plain.PartitionOffset(topic)
}

// Close ends every subscription. Held messages are not acked, and come again. It also
// closes the gate, the tracker and the publisher, if the package's [NewSubscriber] made them.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	err := s.plain.Close()
	s.subscriptions.Wait()
	return errors.Join(err, s.closeMade())
}

// String keeps subscriber_name in Watermill's metrics what it is with no gate.
func (*Subscriber) String() string { return "kafka.Subscriber" }
