package headgate_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// BenchmarkBacklog drains one backlog with no gate and through each form, in turn,
// and reports each form's rate as a share of the ungated one.
func BenchmarkBacklog(b *testing.B) {
	const partitions, each = 12, 20_000
	cluster := headgatetest.New(b)
	topic, graph := cluster.Topic(b, partitions), cluster.Group(b, "graph")
	for p := range int32(partitions) {
		cluster.Produce(b, topic, p, each)
		cluster.Commit(b, graph, topic, p, each)
	}
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	require.NoError(b, err)
	defer func() { require.NoError(b, tracker.Close()) }()
	gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{graph}}, nil)
	require.NoError(b, err)
	config := func() kafka.SubscriberConfig {
		config := fromTheOldest(cluster.Brokers(), cluster.Group(b, "detector"))
		config.OverwriteSaramaConfig.Consumer.MaxWaitTime = 10 * time.Millisecond // To close quickly.
		return config
	}

	var ungated, middleware, subscriber time.Duration
	for b.Loop() {
		ungated += timeToDrain(b, topic, partitions*each, orPanic(kafka.NewSubscriber(config(), nil)))
		attached := config()
		require.NoError(b, gate.Attach(&attached))
		middleware += timeToDrain(b, topic, partitions*each, orPanic(kafka.NewSubscriber(attached, nil)), gate.Middleware)
		subscriber += timeToDrain(b, topic, partitions*each, orPanic(gate.NewSubscriber(config(), nil)))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*partitions*each)/ungated.Seconds(), "ungated-msgs/s")
	b.ReportMetric(ungated.Seconds()/middleware.Seconds(), "middleware/ungated")
	b.ReportMetric(ungated.Seconds()/subscriber.Seconds(), "subscriber/ungated")
}

// timeToDrain returns the time from an empty handler's first message to its last.
func timeToDrain(b *testing.B, topic string, messages int64, from message.Subscriber, through ...message.HandlerMiddleware) time.Duration {
	b.Helper()
	router := orPanic(message.NewRouter(message.RouterConfig{}, watermill.NopLogger{}))
	router.AddMiddleware(through...)
	var handled atomic.Int64
	times, stopped := make(chan time.Time, 2), make(chan error, 1)
	router.AddConsumerHandler("empty", topic, from, func(*message.Message) error {
		if n := handled.Add(1); n == 1 || n == messages {
			times <- time.Now()
		}
		return nil
	})
	go func() { stopped <- router.Run(b.Context()) }()
	next := func() (at time.Time) {
		select {
		case at = <-times:
		case <-time.After(time.Minute):
			b.Fatalf("only %d of %d messages were handled", handled.Load(), messages)
		}
		return at
	}
	first, last := next(), next()
	require.NoError(b, router.Close())
	require.NoError(b, <-stopped)
	return last.Sub(first)
}
