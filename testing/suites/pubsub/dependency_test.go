package pubsub_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// dependency is a consumer group that turns to a topic only once the gate is
// holding one of its messages for want of a commit. So a test that gets a
// message has seen a hold, or has been given the message early.
type dependency struct {
	client *kgo.Client

	mu         sync.Mutex
	subscribed map[string]bool          // By the gated group.
	handled    map[topicPartition]int64 // The next offset to handle.
	early      int                      // The gated group's acks of records that were not handled here yet.
}

type topicPartition struct {
	topic     string
	partition int32
}

// startDependency checks, when the test ends, that the gate held and was never early.
func startDependency(t *testing.T, brokers []string, group string, gate *headgate.Gate) *dependency {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...), kgo.ConsumerGroup(group), kgo.DisableAutoCommit(),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.FetchMaxWait(250*time.Millisecond),
	)
	require.NoError(t, err)
	d := &dependency{client: client, subscribed: map[string]bool{}, handled: map[topicPartition]int64{}}
	var running sync.WaitGroup
	running.Go(func() { d.followHolds(t.Context(), gate) })
	running.Go(func() { d.consume(t.Context()) })

	t.Cleanup(func() {
		running.Wait()
		defer client.Close()
		d.mu.Lock()
		defer d.mu.Unlock()
		assert.Zero(t, d.early, "messages went early")

		topics := slices.Collect(maps.Keys(d.subscribed))
		if assert.NotEmpty(t, topics, "nothing reached the gate") {
			assert.ElementsMatch(t, topics, client.GetConsumeTopics(), "each topic must have been held")
			_, err := kadm.NewClient(client).DeleteTopics(context.Background(), topics...)
			assert.NoError(t, err)
		}
	})
	return d
}

func (d *dependency) followHolds(ctx context.Context, gate *headgate.Gate) {
	following := map[string]bool{}
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		for _, p := range gate.Status().Partitions {
			if standing := p.Dependencies[0]; standing.Holding && standing.State == watermark.StateNeverCommitted && !following[p.Topic] {
				following[p.Topic] = true
				d.client.AddConsumeTopics(p.Topic)
			}
		}
	}
}

// consume works in batches, and pauses after each commit so that the gate catches up with it.
func (d *dependency) consume(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(30 * time.Millisecond) {
		records := d.client.PollRecords(ctx, 250).Records()
		d.mu.Lock()
		for _, r := range records {
			key := topicPartition{r.Topic, r.Partition}
			d.handled[key] = max(d.handled[key], r.Offset+1)
		}
		d.mu.Unlock()
		// A commit fails while the group rebalances to take in a topic.
		for d.client.CommitRecords(ctx, records...) != nil && ctx.Err() == nil {
			time.Sleep(30 * time.Millisecond)
		}
	}
}

func (d *dependency) noteAck(msg *sarama.ConsumerMessage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if msg.Offset >= d.handled[topicPartition{msg.Topic, msg.Partition}] {
		d.early++
	}
}

// reportingSubscriber shows the dependency each topic, which the gate's status has only until its subscriptions end.
type reportingSubscriber struct {
	kafkaSubscriber

	dependency *dependency
}

func (r reportingSubscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	r.dependency.mu.Lock()
	r.dependency.subscribed[topic] = true
	r.dependency.mu.Unlock()
	return r.kafkaSubscriber.Subscribe(ctx, topic)
}

// reportingTracer shows the dependency each ack. Unlike a decorator, it leaves
// the suite reading the subscriber's own channel.
type reportingTracer struct {
	kafka.SaramaTracer

	dependency *dependency
}

func (reportingTracer) WrapConsumer(c sarama.Consumer) sarama.Consumer { return c }

func (reportingTracer) WrapPartitionConsumer(c sarama.PartitionConsumer) sarama.PartitionConsumer {
	return c
}

func (r reportingTracer) WrapConsumerGroupHandler(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	return reportingHandler{h, r.dependency}
}

type reportingHandler struct {
	sarama.ConsumerGroupHandler

	dependency *dependency
}

func (r reportingHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	return r.ConsumerGroupHandler.ConsumeClaim(reportingSession{session, r.dependency}, claim)
}

type reportingSession struct {
	sarama.ConsumerGroupSession

	dependency *dependency
}

func (r reportingSession) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	r.dependency.noteAck(msg)
	r.ConsumerGroupSession.MarkMessage(msg, metadata)
}
