package headgate_test

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/components/metrics"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
)

func TestGateWorksWithNoConsumerGroup(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 1000, 1000, 1000)
		r.commit(r.graph, 3, 0, 999)
		s := r.start(gatedService{form: form, config: r.subscriberConfig("")})
		s.holds(3, 0, 999)
		r.commit(r.graph, 1000, 1)
		s.finishes(1000)
		r.untilHeld(s.gate, s.Journal, 1, 1)
		s.stop()
		s.finishes(1000, 1, 999)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

// countingTracer is a user's tracer, which counts what it is shown.
type countingTracer struct {
	kafka.SaramaTracer

	consumers, partitionConsumers, setups, claims, marks atomic.Int64
}

func (c *countingTracer) WrapConsumer(consumer sarama.Consumer) sarama.Consumer {
	c.consumers.Add(1)
	return consumer
}

func (c *countingTracer) WrapPartitionConsumer(consumer sarama.PartitionConsumer) sarama.PartitionConsumer {
	c.partitionConsumers.Add(1)
	return consumer
}

func (c *countingTracer) WrapConsumerGroupHandler(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	return countingHandler{h, c}
}

type countingHandler struct {
	sarama.ConsumerGroupHandler

	tracer *countingTracer
}

func (h countingHandler) Setup(session sarama.ConsumerGroupSession) error {
	h.tracer.setups.Add(1)
	return h.ConsumerGroupHandler.Setup(session)
}

func (h countingHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	h.tracer.claims.Add(1)
	return h.ConsumerGroupHandler.ConsumeClaim(countingSession{session, h.tracer}, claim)
}

type countingSession struct {
	sarama.ConsumerGroupSession

	tracer *countingTracer
}

// Context never ends, so Watermill tries to mark even a message that was given up.
func (s countingSession) Context() context.Context {
	return context.WithoutCancel(s.ConsumerGroupSession.Context())
}

func (s countingSession) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	s.tracer.marks.Add(1)
	s.ConsumerGroupSession.MarkMessage(msg, metadata)
}

func TestUsersTracerStillSeesAGroup(t *testing.T) {
	t.Parallel()
	tracer := &countingTracer{}
	m := newTeam(t, rig.AsSubscriber, nil)
	m.config = func() kafka.SubscriberConfig {
		config := m.subscriberConfig(m.detector)
		config.Tracer = tracer
		return config
	}
	m.produce(teamBacklog)
	m.release(5)
	first := m.join()
	m.untilSharedAt(5, first)
	assert.EqualValues(t, 1, tracer.setups.Load())
	assert.EqualValues(t, teamPartitions, tracer.claims.Load())
	assert.EqualValues(t, 5*teamPartitions, tracer.marks.Load())

	m.untilSharedAt(5, first, m.join())
	m.finish(teamBacklog)
	m.eachHandledOnce(teamBacklog)
}

func TestUsersTracerStillSeesConsumersWithNoGroup(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 5, 5)
	r.commit(r.graph, 2, 3)
	tracer, config := &countingTracer{}, r.subscriberConfig("")
	config.Tracer = tracer
	r.start(gatedService{form: rig.AsSubscriber, config: config}).holds(2, 3)

	assert.EqualValues(t, 1, tracer.consumers.Load())
	assert.EqualValues(t, 2, tracer.partitionConsumers.Load())
}

// It isn't parallel, since OTELEnabled uses the global provider.
func TestOTELEnabledStillMakesSpans(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	before := otel.GetTracerProvider()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	defer otel.SetTracerProvider(before)

	m := newTeam(t, rig.AsSubscriber, nil)
	m.config = func() kafka.SubscriberConfig {
		config := m.subscriberConfig(m.detector)
		config.OTELEnabled = true //nolint:staticcheck // Deprecated, but it works with no gate.
		return config
	}
	m.produce(300)
	m.release(5)
	first := m.join()
	m.untilSharedAt(5, first)
	require.GreaterOrEqual(t, len(spans.Ended()), 5*teamPartitions)
	assert.Equal(t, m.topic+" receive", spans.Ended()[0].Name())

	m.untilSharedAt(5, first, m.join())
	m.finish(300)
	m.eachHandledOnce(300)
}

func TestSubscriberKeepsItsNameInWatermillsMetrics(t *testing.T) {
	// The middleware's form has Watermill's own subscriber, and shows what the name must be.
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 1)
		r.commit(r.graph, 1)
		gate, registry := r.gate(headgate.Config{}), prometheus.NewRegistry()
		router := rig.Router(form, gate)
		metrics.NewPrometheusMetricsBuilder(registry, "", "").AddPrometheusRouterMetrics(router)
		router.AddConsumerHandler("detect", r.topic, rig.Subscriber(t, form, gate, r.subscriberConfig(r.detector), nil), new(gated.Journal).Handle)
		rig.Run(t, router)

		labels := map[string]string{}
		rig.Until(t, "the message is counted", func() bool {
			families, err := registry.Gather()
			require.NoError(t, err)
			for _, family := range families {
				if family.GetName() == "subscriber_messages_received_total" {
					for _, label := range family.GetMetric()[0].GetLabel() {
						labels[label.GetName()] = label.GetValue()
					}
				}
			}
			return len(labels) > 0
		})
		assert.Equal(t, map[string]string{"subscriber_name": "kafka.Subscriber", "handler_name": "detect", "acked": "acked"}, labels)
	})
}

func TestSubscribeInitializeAndPartitionOffset(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0)
	r.topic += "-initialized"
	config := r.subscriberConfig(r.detector)
	config.OverwriteSaramaConfig.Metadata.AllowAutoTopicCreation = false
	config.InitializeTopicDetails = &sarama.TopicDetail{NumPartitions: 3, ReplicationFactor: 1}
	subscriber, err := r.gate(headgate.Config{}).NewSubscriber(config, nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, subscriber.Close()) }()

	require.NoError(t, subscriber.SubscribeInitialize(r.topic))
	admin := r.Admin
	defer func() {
		_, err := admin.DeleteTopic(t.Context(), r.topic)
		assert.NoError(t, err)
	}()
	rig.Until(t, "the topic is served", func() bool {
		ends, err := subscriber.PartitionOffset(r.topic)
		return err == nil && len(ends) == 3
	})
	r.Produce(t, r.topic, 0, 4)
	r.Produce(t, r.topic, 1, 1)
	r.Produce(t, r.topic, 2, 7)

	ends, err := subscriber.PartitionOffset(r.topic)
	require.NoError(t, err)
	assert.Equal(t, kafka.PartitionOffset{0: 4, 1: 1, 2: 7}, ends)
}

func TestSubscriberKeepsTheMessageAndItsContext(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0, 2)
	written := time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	r.write(&kgo.Record{
		Partition: 1, Key: []byte("key"), Value: []byte("value"), Timestamp: written,
		Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("abc")}},
	})
	r.Commit(t, r.detector, r.topic, 1, 2)
	gate := r.gate(headgate.Config{})
	type key struct{}
	messages, err := rig.Subscriber(t, rig.AsSubscriber, gate, r.subscriberConfig(r.detector), nil).Subscribe(context.WithValue(t.Context(), key{}, "ours"), r.topic)
	require.NoError(t, err)
	r.untilHeld(gate, &gated.Journal{}, 1, 2)
	r.commit(r.graph, 0, 3)

	msg := nextMessage(t, messages)
	ctx := msg.Context()
	assert.Equal(t, message.Payload("value"), msg.Payload)
	assert.Equal(t, []string{"trace"}, slices.Collect(maps.Keys(msg.Metadata)))
	assert.Equal(t, "ours", ctx.Value(key{}))
	kafkaKey, _ := kafka.MessageKeyFromCtx(ctx)
	assert.Equal(t, "key", string(kafkaKey))
	timestamp, _ := kafka.MessageTimestampFromCtx(ctx)
	assert.WithinDuration(t, written, timestamp, 0)

	time.Sleep(50 * time.Millisecond) // The hold's own goroutine ends.
	require.NoError(t, ctx.Err())
	msg.Ack()
	rig.Until(t, "the ack ends the context", func() bool { return ctx.Err() != nil })
}
