package recheck

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 4) }

// newTestPublisher has the settings of a subscriber whose config is also used for transactions.
func newTestPublisher(t *testing.T, k *rig.Kafka) message.Publisher {
	subscriber := rig.SubscriberConfig(k.Brokers(), "")
	subscriber.OverwriteSaramaConfig.Producer.Transaction.ID = "ledger"
	publisher, err := NewPublisher(subscriber, kafka.DefaultMarshaler{}, "", nil)
	require.NoError(t, err)
	return publisher
}

func TestCopiesThatFitOneByOneArePublishedAtOnceWithAcksAll(t *testing.T) {
	t.Parallel()
	k := rig.NewFaulty(t)
	k.CreateTopic(t, "copies", 1, map[string]string{"max.message.bytes": "10000"})
	publisher := newTestPublisher(t, k)
	defer func() { assert.NoError(t, publisher.Close()) }()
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
		publishing.Go(func() { assert.NoError(t, publisher.Publish("copies", message.NewMessage("", payload))) })
	}
	publishing.Wait()
	assert.True(t, refused.Load(), "no batch was too large")
	assert.EqualValues(t, 12, k.End(t, "copies", 0))
}

func TestCloseDoesNotWaitForAFrozenBroker(t *testing.T) {
	t.Parallel()
	k := rig.NewFaulty(t)
	topic, publisher := k.Topic(t, 1), newTestPublisher(t, k)
	frozen, thaw := make(chan struct{}), make(chan struct{})
	faulty.OnReply(k.Faulty, func(faulty.Call, *kmsg.ProduceResponse) error {
		close(frozen)
		<-thaw
		return nil
	})
	publishing := rig.Go(t, func(context.Context) error { return publisher.Publish(topic, message.NewMessage("", nil)) })
	<-frozen
	require.NoError(t, publisher.Close())
	assert.False(t, publishing.HasEnded())
	close(thaw)
	publishing.Passes()
	assert.ErrorContains(t, publisher.Publish(topic, message.NewMessage("", nil)), "closed")
}

func TestThePublisherRefusesAnotherCluster(t *testing.T) {
	t.Parallel()
	subscriber := rig.SubscriberConfig(rig.NewFaulty(t, kfake.ClusterID("west")).Brokers(), "")
	subscriber.OverwriteSaramaConfig.Metadata.Retry.Max = 0
	_, err := NewPublisher(subscriber, kafka.DefaultMarshaler{}, "east", nil)
	assert.ErrorContains(t, err, `"west"`)
}
