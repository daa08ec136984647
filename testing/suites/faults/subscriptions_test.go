package faults_test

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestTwentySubscriptionsThatEndedAreNeitherShownNorRead(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := rig.NewFaulty(t)
		tracker := rig.WatchedTracker(t, watermark.Config{Brokers: b.Brokers()})
		group := b.Group(t, "graph")
		gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{group}}, nil)
		require.NoError(t, err)
		config := kafka.DefaultSaramaSubscriberConfig()
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
		source, err := gate.NewSubscriber(kafka.SubscriberConfig{
			Brokers: b.Brokers(), ConsumerGroup: "detector", Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: rig.Sarama(config),
		}, nil)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, source.Close()) })

		// Each handles one message, and ends with the next one held.
		names := []string{group}
		for range 20 {
			topic := b.Topic(t, 1)
			names = append(names, topic)
			b.Produce(t, topic, 0, 2)
			b.Commit(t, group, topic, 0, 1)
			ctx, end := context.WithTimeout(t.Context(), rig.Patience)
			messages, err := source.Subscribe(ctx, topic)
			require.NoError(t, err)
			first, ok := <-messages
			require.True(t, ok, "the first message never came")
			first.Ack()
			time.Sleep(rig.Tick)
			end()
			_, ok = <-messages
			require.False(t, ok, "the second message went early")
		}

		rig.Eventually(t, func(c *assert.CollectT) {
			status := gate.Status()
			assert.Empty(c, status.Partitions)
			assert.Empty(c, status.Totals)
		})
		rig.StopsAsking(t, b.Faulty, names...)
	})
}
