package promptcommit_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/headgatetest"
)

// The tests that watch the wire or break it are in middleware/internal/commit.

func TestWrapNamesEachMistake(t *testing.T) {
	t.Parallel()
	brokers := []string{"127.0.0.1:9092"} // Wrap connects to nothing.
	_, err := promptcommit.Wrap(kafka.SubscriberConfig{Brokers: brokers}, promptcommit.Config{}, nil)
	assert.ErrorContains(t, err, "no consumer group")
	_, err = promptcommit.Wrap(kafka.SubscriberConfig{ConsumerGroup: "graph"}, promptcommit.Config{}, nil)
	assert.ErrorContains(t, err, "no brokers")
	_, err = promptcommit.Wrap(kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: "graph"}, promptcommit.Config{MaxCommitsPerSecond: -1}, nil)
	assert.ErrorContains(t, err, "MaxCommitsPerSecond is negative (-1)")
}

func TestEachAckIsCommittedAndTheCallersConfigIsLeftAlone(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic := cluster.Topic(t, 1)
	group := cluster.Group(t, "graph")
	cluster.Produce(t, topic, 0, 5)
	settings := kafka.DefaultSaramaSubscriberConfig()
	settings.Consumer.Offsets.Initial = sarama.OffsetOldest
	settings.Consumer.Offsets.AutoCommit.Enable = false
	settings.Consumer.Offsets.AutoCommit.Interval = time.Hour
	config, err := promptcommit.Wrap(kafka.SubscriberConfig{
		Brokers: cluster.Brokers(), ConsumerGroup: group, Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: settings,
	}, promptcommit.Config{}, nil)
	require.NoError(t, err)
	assert.False(t, settings.Consumer.Offsets.AutoCommit.Enable)
	assert.True(t, config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Enable)

	subscriber, err := kafka.NewSubscriber(config, nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, subscriber.Close()) }()
	messages, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	for offset := range int64(5) {
		(<-messages).Ack()
		require.Eventually(t, func() bool { return cluster.Committed(t, group, topic, 0) == offset+1 }, 30*time.Second, 5*time.Millisecond)
	}
}
