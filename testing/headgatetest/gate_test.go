package headgatetest_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

func TestDetectorWaitsForTheGraph(t *testing.T) {
	cluster := headgatetest.New(t)
	cluster.NamedTopic(t, "payments", 1)
	gate, checked := runDetector(t, cluster.Brokers())

	event, err := cqrs.JSONMarshaler{}.Marshal(PaymentMade{Amount: 900})
	require.NoError(t, err)
	msg := cluster.Publish(t, "payments", 0, "account-7", event)

	headgatetest.AwaitHeld(t, gate, "graph", msg)
	require.Empty(t, checked)

	cluster.CommitPast(t, "graph", msg)
	require.Equal(t, check{Account: "account-7", Amount: 900}, headgatetest.Receive(t, checked))
}

type PaymentMade struct{ Amount int }

type check struct {
	Account string
	Amount  int
}

// runDetector stands for the service under test: a gated CQRS processor, with fixed names.
func runDetector(t *testing.T, brokers []string) (*headgate.Gate, <-chan check) {
	saramaConfig := kafka.DefaultSaramaSubscriberConfig()
	saramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
	config := kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: "detector", OverwriteSaramaConfig: saramaConfig}
	gate, err := headgate.Attach(&config, headgate.Config{Groups: []string{"graph"}}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, gate.Close()) })

	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(gate.Middleware)
	processor, err := cqrs.NewEventProcessorWithConfig(router, cqrs.EventProcessorConfig{
		GenerateSubscribeTopic: func(cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) { return "payments", nil },
		SubscriberConstructor: func(cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			subscriber, err := kafka.NewSubscriber(config, nil)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, subscriber.Close()) })
			return subscriber, nil
		},
		Marshaler:         cqrs.JSONMarshaler{},
		AckOnUnknownEvent: true,
	})
	require.NoError(t, err)
	checked := make(chan check, 1)
	require.NoError(t, processor.AddHandlers(cqrs.NewEventHandler("detector", func(ctx context.Context, payment *PaymentMade) error {
		key, _ := kafka.MessageKeyFromCtx(ctx)
		checked <- check{string(key), payment.Amount}
		return nil
	})))

	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, router.Run(t.Context())) })
	t.Cleanup(running.Wait)
	<-router.Running()
	return gate, checked
}

// impatient is a test whose context ends soon.
type impatient struct {
	testing.TB
	ctx context.Context
}

func (i impatient) Context() context.Context { return i.ctx }

func TestAwaitHeldFailsUnlessThatGroupHoldsThatMessage(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic, graph := cluster.Topic(t, 2), cluster.Group(t, "graph")
	gate, pubSub, _ := runService(t, cluster, topic, graph)
	held := cluster.Message(t, topic, 0, nil)
	require.NoError(t, pubSub.Publish(topic, held))
	headgatetest.AwaitHeld(t, gate, graph, held)

	fails := func(group string, msg *message.Message) string {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		return failure(t, func(t testing.TB) { headgatetest.AwaitHeld(impatient{t, ctx}, gate, group, msg) })
	}
	assert.Regexp(t, `group "grpah" doesn't hold offset 0 .*`+graph, fails("grpah", held))
	assert.Contains(t, fails(graph, cluster.Message(t, topic, 0, nil)), "doesn't hold offset 1")
	assert.Contains(t, fails(graph, cluster.Message(t, topic, 1, nil)), "doesn't hold offset 0 of "+topic+"/1")
}

func TestEarlyContextIsWhatTheGateReads(t *testing.T) {
	for reason, waived := range map[watermark.EarlyReason]bool{watermark.EarlyWaived: true, watermark.EarlyStale: false} {
		early, ok := headgate.EarlyFromCtx(headgatetest.EarlyContext(t.Context(), reason, "graph", "aggregates"))
		require.True(t, ok)
		assert.Equal(t, reason, early.Reason)
		require.Len(t, early.Behind, 2)
		assert.Equal(t, "graph", early.Behind[0].Dependency.Group)
		assert.Equal(t, "aggregates", early.Behind[1].Stage.Group)
		assert.Equal(t, waived, early.Behind[0].Waived)
	}
}

func TestRecheckContextIsWhatTheGateReads(t *testing.T) {
	want := watermark.Position{Topic: "payments", Partition: 3, Offset: 1200}
	original, ok := headgate.RecheckFromCtx(headgatetest.RecheckContext(t.Context(), want))
	require.True(t, ok)
	assert.Equal(t, want, original)
	_, ok = headgate.RecheckFromCtx(headgatetest.EarlyContext(t.Context(), watermark.EarlyWaived, "graph"))
	assert.False(t, ok)
}

func TestPublishWritesTheMessageAndLeavesItAlone(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic := cluster.Topic(t, 1)
	msg := message.NewMessage("id", []byte("payment"))
	msg.Metadata.Set("name", "PaymentMade")

	again := cluster.Publish(t, topic, 0, "", cluster.Publish(t, topic, 0, "account-7", msg))
	assert.Equal(t, message.Metadata{"name": "PaymentMade"}, msg.Metadata)
	position, _ := headgatetest.Position(again)
	assert.EqualValues(t, 1, position.Offset)
	records := subscribe(t, cluster, "", topic)
	for _, want := range [][]byte{[]byte("account-7"), nil} {
		record := receive(t, records)
		assert.True(t, msg.Equals(record), "%+v", record)
		key, _ := kafka.MessageKeyFromCtx(record.Context())
		assert.Equal(t, want, key)
	}

	assert.Contains(t, failure(t, func(t testing.TB) { cluster.NamedTopic(t, topic, 1) }), "exists")
	msg.Metadata.Set(kafka.UUIDHeaderKey, "other")
	assert.Contains(t, failure(t, func(t testing.TB) { cluster.Publish(t, topic, 0, "", msg) }), "reserved")
}
