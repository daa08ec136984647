package recheck

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestMain(m *testing.M) { rig.Main(m, 4) }

// newCopies has the settings of a service whose config is also used for transactions, and has Watermill's acks=1.
func newCopies(t *testing.T, k *rig.Kafka, topic string) *Copies {
	settings := rig.Sarama(kafka.DefaultSaramaSyncPublisherConfig())
	settings.Producer.Transaction.ID = "ledger"
	tracker := rig.Tracker(t, watermark.Config{Brokers: k.Brokers()}, nil)
	copies, err := New(tracker, watermark.WatchConfig{Groups: []string{"graph"}}, Config{
		Topic: topic, Brokers: k.Brokers(), Sarama: settings, Logger: watermill.NopLogger{},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, copies.Close()) })
	return copies
}

func TestCopiesThatFitOneByOneArePublishedAtOnceWithAcksAll(t *testing.T) {
	t.Parallel()
	k := rig.NewFaulty(t)
	k.CreateTopic(t, "copies", 1, map[string]string{"max.message.bytes": "10000"})
	copies := newCopies(t, k, "copies")
	var refused atomic.Bool
	faulty.OnReply(k.Faulty, func(call faulty.Call, reply *kmsg.ProduceResponse) error {
		assert.EqualValues(t, -1, call.Request.(*kmsg.ProduceRequest).Acks)
		refused.CompareAndSwap(false, reply.Topics[0].Partitions[0].ErrorCode == int16(sarama.ErrMessageSizeTooLarge))
		time.Sleep(50 * time.Millisecond) // The others gather meanwhile.
		return nil
	})

	var publishing sync.WaitGroup
	for range 12 {
		payload := make([]byte, 7000)
		_, _ = rand.Read(payload)
		publishing.Go(func() {
			assert.NoError(t, copies.publish(&sarama.ProducerMessage{Value: sarama.ByteEncoder(payload)}, 0))
		})
	}
	publishing.Wait()
	assert.True(t, refused.Load(), "no batch was too large")
	assert.EqualValues(t, 12, k.End(t, "copies", 0))
}

func TestCloseDoesNotWaitForAFrozenBroker(t *testing.T) {
	t.Parallel()
	k := rig.NewFaulty(t)
	copies := newCopies(t, k, k.Topic(t, 1))
	frozen, thaw := make(chan struct{}), make(chan struct{})
	faulty.OnReply(k.Faulty, func(faulty.Call, *kmsg.ProduceResponse) error {
		close(frozen)
		<-thaw
		return nil
	})
	publishing := rig.Go(t, func(context.Context) error { return copies.publish(&sarama.ProducerMessage{}, 0) })
	<-frozen
	require.NoError(t, copies.Close())
	assert.False(t, publishing.HasEnded())
	close(thaw)
	publishing.Passes()
	assert.ErrorIs(t, copies.publish(&sarama.ProducerMessage{}, 0), watermark.ErrClosed)
}

func TestTheProducerRefusesAnotherCluster(t *testing.T) {
	t.Parallel()
	k := rig.NewFaulty(t, kfake.ClusterID("west"))
	p, err := newProducer(Config{Topic: k.Topic(t, 1), Brokers: k.Brokers()}, "east")
	require.NoError(t, err)
	defer p.close()
	assert.ErrorContains(t, p.publish(t.Context(), &sarama.ProducerMessage{}, 0), `"west"`)
}

func TestTheProducerKeepsNamingTheCauseAndCreatesNothing(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k := rig.NewFaulty(t)
		topic := k.Topic(t, 1)
		p, err := newProducer(Config{Topic: topic, Brokers: k.Brokers(), Sarama: rig.Sarama(sarama.NewConfig())}, "")
		require.NoError(t, err)
		defer p.close()
		require.NoError(t, p.publish(t.Context(), &sarama.ProducerMessage{}, 0))

		k.DeleteTopic(t, topic)
		for range 10 {
			require.ErrorIs(t, p.publish(t.Context(), &sarama.ProducerMessage{}, 0), sarama.ErrUnknownTopicOrPartition)
		}
	})
}
