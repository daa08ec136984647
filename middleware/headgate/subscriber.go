package headgate

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/claim"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/watermark/textlog"
)

// Subscriber is a kafka.Subscriber that holds messages before it hands them over.
type Subscriber struct {
	gate     *Gate
	config   kafka.SubscriberConfig
	logger   watermill.LoggerAdapter
	plain    *kafka.Subscriber // It serves ungated topics, and all that isn't a subscription.
	ownsGate bool

	mu            sync.Mutex // It orders Subscribe and Close.
	closing       context.Context
	close         context.CancelFunc
	subscriptions sync.WaitGroup
}

var (
	_ message.Subscriber           = (*Subscriber)(nil)
	_ message.SubscribeInitializer = (*Subscriber)(nil)
)

// NewSubscriber takes the place of kafka.NewSubscriber, with a gate of its own. The logger may be nil.
//
// It is [New] and [Gate.NewSubscriber] in one call. If the config has no Tracker, it makes
// one as [Attach] does. The subscriber's Close closes the gate, and what was made for that.
func NewSubscriber(subscriber kafka.SubscriberConfig, config Config, logger watermill.LoggerAdapter) (*Subscriber, error) {
	gate, err := newFor(subscriber, config, logger)
	if err != nil {
		return nil, err
	}
	s, err := gate.NewSubscriber(subscriber, logger)
	if err != nil {
		return nil, errors.Join(err, gate.Close())
	}
	s.ownsGate = true
	return s, nil
}

// NewSubscriber takes the place of kafka.NewSubscriber. It does all that [Gate.Attach] does,
// and holds each message before the router has it, so that no middleware sees the wait.
func (g *Gate) NewSubscriber(config kafka.SubscriberConfig, logger watermill.LoggerAdapter) (*Subscriber, error) {
	if err := g.rules.refuseOwnGroup(config.ConsumerGroup); err != nil {
		return nil, err
	}
	logger = textlog.Wrap(logger)
	config = hook.WithDefaults(config)
	plain, err := kafka.NewSubscriber(config, logger)
	if err != nil {
		return nil, err
	}
	s := &Subscriber{gate: g, config: config, logger: logger, plain: plain}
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
	if slices.Contains(s.gate.rules.Ungated, topic) {
		return s.plain.Subscribe(ctx, topic)
	}
	topics := coveredTopics{s.gate}
	if err := topics.Cover(topic); err != nil {
		return nil, errUncovered(err)
	}
	if !s.countSubscription() {
		topics.Uncover(topic)
		return nil, errors.New("subscriber closed")
	}

	ctx, cancel := context.WithCancel(context.WithValue(ctx, subscriptionKey{}, s.gate))
	stop := context.AfterFunc(s.closing, cancel)
	sub := &subscription{gate: s.gate, topic: topic, out: make(chan *message.Message)}
	end := func() {
		stop()
		cancel()
		topics.Uncover(topic)
		close(sub.out)
		s.subscriptions.Done()
	}
	in, attachment, err := s.open(ctx, topic)
	if err != nil {
		end()
		return nil, err
	}
	go func() {
		defer end()
		defer attachment.Close()
		sub.run(in)
	}()
	return sub.out, nil
}

// countSubscription makes Close wait for one more subscription. It reports false if Close has been called.
func (s *Subscriber) countSubscription() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() != nil {
		return false
	}
	s.subscriptions.Add(1)
	return true
}

// open subscribes through an attached kafka.Subscriber, which serves this topic alone and ends with ctx.
func (s *Subscriber) open(ctx context.Context, topic string) (<-chan *message.Message, *claim.Attachment, error) {
	claims := s.gate.claimConfig(s.logger)
	claims.BySubscriber = true
	claims.Topics = alreadyCovered{}
	config := s.config
	attachment, err := claim.Attach(&config, claims)
	if err != nil {
		return nil, nil, err
	}
	if s.gate.hasCopies(topic) {
		createNoTopics(config)
	}
	// Without full metadata sarama connects only later, too late for Subscribe to fail.
	if !config.OverwriteSaramaConfig.Metadata.Full {
		if err := attachment.CheckCluster(ctx); err != nil {
			return nil, nil, err
		}
	}
	inner, err := kafka.NewSubscriber(config, s.logger)
	if err != nil {
		return nil, nil, err
	}
	messages, err := inner.Subscribe(ctx, topic)
	if err != nil {
		attachment.Close()
		return nil, nil, claim.Explain(err)
	}
	s.gate.losses.Begin(topic, config.ConsumerGroup)
	return messages, attachment, nil
}

// alreadyCovered is the topics of a subscription that covers its own, from Subscribe on.
type alreadyCovered struct{}

func (alreadyCovered) Cover(string) error { return nil }
func (alreadyCovered) Uncover(string)     {}

// SubscribeInitialize creates the topic, as kafka.Subscriber does.
func (s *Subscriber) SubscribeInitialize(topic string) error {
	return s.plain.SubscribeInitialize(topic)
}

// SubscribeInitializeWithContext is SubscribeInitialize with a context, as kafka.Subscriber has it.
func (s *Subscriber) SubscribeInitializeWithContext(ctx context.Context, topic string) error {
	return s.plain.SubscribeInitializeWithContext(ctx, topic)
}

// PartitionOffset returns the end of each of the topic's partitions, as kafka.Subscriber does.
func (s *Subscriber) PartitionOffset(topic string) (kafka.PartitionOffset, error) {
	return s.plain.PartitionOffset(topic)
}

// Close ends every subscription. Held messages are not acked, and come again. It also
// closes the gate, if the package's [NewSubscriber] made that.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	err := s.plain.Close()
	s.subscriptions.Wait()
	if s.ownsGate {
		err = errors.Join(err, s.gate.Close())
	}
	return err
}

// String keeps subscriber_name in Watermill's metrics what it is with no gate.
func (*Subscriber) String() string { return "kafka.Subscriber" }
