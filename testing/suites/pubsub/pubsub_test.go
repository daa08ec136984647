// Package pubsub_test runs Watermill's own Pub/Sub suite through the gate, behind
// a dependency that really consumes and commits, and with prompt commits.
package pubsub_test

import (
	"io"
	"log"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const partitions = 8

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard) // The suite logs every read.
	rig.Main(m, 8,
		// The suite's fan-in is stranded by a duplicate that comes after its test has stopped reading.
		goleak.IgnoreAnyFunction("github.com/ThreeDotsLabs/watermill/internal/subscriber.(*multiplier).Subscribe.func2"),
		goleak.IgnoreAnyFunction("github.com/ThreeDotsLabs/watermill/internal/subscriber.(*multiplier).Subscribe.func3"),
	)
}

type kafkaSubscriber interface {
	message.Subscriber
	message.SubscribeInitializer
	PartitionOffset(topic string) (kafka.PartitionOffset, error)
}

// form is one way to make a subscriber. With no gate, subscriber is given nil.
type form struct {
	subscriber    func(*headgate.Gate, kafka.SubscriberConfig) (kafkaSubscriber, error)
	gated, prompt bool
}

func watermillsSubscriber(_ *headgate.Gate, config kafka.SubscriberConfig) (kafkaSubscriber, error) {
	return kafka.NewSubscriber(config, nil)
}

func gatesSubscriber(gate *headgate.Gate, config kafka.SubscriberConfig) (kafkaSubscriber, error) {
	return gate.NewSubscriber(config, nil)
}

// The features are those that watermill-kafka claims in its own three runs of the suite.
var variants = map[string]tests.Features{
	"unordered": {ConsumerGroups: true, Persistent: true},
	"ordered":   {ConsumerGroups: true, Persistent: true, GuaranteedOrder: true},
	// With no group each of 50 subscribers would read all 5,000 messages.
	"no group": {Persistent: true, NewSubscriberReceivesOldMessages: true, ForceShort: true},
}

func TestSubscriber(t *testing.T) {
	runSuite(t, form{subscriber: gatesSubscriber, gated: true}, "unordered", "ordered", "no group")
}

func TestMiddleware(t *testing.T) {
	runSuite(t, form{subscriber: newRouterSubscriber, gated: true}, "unordered", "ordered")
}

// The ordered run has every test of the unordered one.
func TestPromptCommits(t *testing.T) {
	runSuite(t, form{subscriber: watermillsSubscriber, prompt: true}, "ordered")
}

func TestPromptCommitsUnderTheGate(t *testing.T) {
	runSuite(t, form{subscriber: gatesSubscriber, gated: true, prompt: true}, "ordered")
}

func runSuite(t *testing.T, f form, names ...string) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			if name == "unordered" && testing.Short() {
				t.Skip("the ordered run has each of these tests")
			}
			t.Parallel()
			s := &suite{cluster: headgatetest.New(t), form: f, features: variants[name], cases: map[*testing.T]*testCase{}}
			s.tracker = rig.Tracker(t, watermark.Config{Brokers: s.cluster.Brokers()}, nil)

			tests.TestPubSub(t, s.features, func(t *testing.T) (message.Publisher, message.Subscriber) {
				return s.pubSub(t, s.testCase(t).group)
			}, s.pubSub)
		})
	}
}

// suite is one run of Watermill's suite, with one tracker for all of its tests.
type suite struct {
	cluster  *headgatetest.Cluster
	tracker  *watermark.Tracker
	form     form
	features tests.Features

	mu    sync.Mutex
	cases map[*testing.T]*testCase
}

// testCase is what the Pub/Subs of one of the suite's tests share.
type testCase struct {
	group      string
	gate       *headgate.Gate
	dependency *dependency
}

func (s *suite) testCase(t *testing.T) *testCase {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cases[t] == nil {
		c, group := &testCase{}, s.cluster.Group(t, "dependency")
		if s.features.ConsumerGroups {
			c.group = s.cluster.Group(t, "gated")
		}
		if s.form.gated {
			var err error
			c.gate, err = headgate.New(headgate.Config{Tracker: s.tracker, Groups: []string{group}}, nil)
			require.NoError(t, err)
			c.dependency = startDependency(t, s.cluster.Brokers(), group, c.gate)
		}
		s.cases[t] = c
	}
	return s.cases[t]
}

func (s *suite) pubSub(t *testing.T, group string) (message.Publisher, message.Subscriber) {
	c := s.testCase(t)
	var marshaler kafka.MarshalerUnmarshaler = kafka.DefaultMarshaler{}
	if s.features.GuaranteedOrder {
		// The suite expects order among the messages that have the same payload.
		marshaler = kafka.NewWithPartitioningMarshaler(func(_ string, msg *message.Message) (string, error) { return string(msg.Payload), nil })
	}
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: s.cluster.Brokers(), Marshaler: marshaler}, nil)
	require.NoError(t, err)

	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Group.Heartbeat.Interval = 500 * time.Millisecond
	// As in watermill-kafka's own run: the suite leaves messages unread, and even with no gate a rebalance waits for those.
	config.Consumer.Group.Rebalance.Timeout = 3 * time.Second
	config.Consumer.MaxWaitTime = 250 * time.Millisecond
	config.Metadata.Full, config.Metadata.AllowAutoTopicCreation = false, false
	config.Admin.Timeout = 30 * time.Second
	subscriberConfig := kafka.SubscriberConfig{
		Brokers: s.cluster.Brokers(), ConsumerGroup: group, OverwriteSaramaConfig: config,
		Unmarshaler:            marshaler,
		NackResendSleep:        time.Millisecond,
		InitializeTopicDetails: &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1},
	}
	if s.form.gated {
		subscriberConfig.Tracer = reportingTracer{dependency: c.dependency}
	}
	if s.form.prompt {
		subscriberConfig, err = promptcommit.Wrap(subscriberConfig, promptcommit.Config{}, nil)
		require.NoError(t, err)
	}
	subscriber, err := s.form.subscriber(c.gate, subscriberConfig)
	require.NoError(t, err)
	t.Cleanup(func() { // The suite leaves some open.
		assert.NoError(t, subscriber.Close())
		assert.NoError(t, publisher.Close())
	})
	if s.form.gated {
		return publisher, topicAwaiter{reportingSubscriber{subscriber, c.dependency}}
	}
	return publisher, topicAwaiter{subscriber}
}

// topicAwaiter waits for a new topic to be served, which Apache Kafka does only some time after it has made it.
type topicAwaiter struct{ kafkaSubscriber }

func (a topicAwaiter) SubscribeInitialize(topic string) error {
	if err := a.kafkaSubscriber.SubscribeInitialize(topic); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if _, err := a.PartitionOffset(topic); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
