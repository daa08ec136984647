package headgate_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// traceHolds returns an OnHoldEnd that records each hold as a span, under the span in the message's context.
func traceHolds(tracer trace.Tracer) func(context.Context, headgate.Hold) {
	return func(ctx context.Context, hold headgate.Hold) {
		_, span := tracer.Start(ctx, "hold "+hold.Position.Topic, trace.WithTimestamp(hold.Since), trace.WithAttributes(
			attribute.String("messaging.destination.name", hold.Position.Topic),
			attribute.String("messaging.destination.partition.id", fmt.Sprint(hold.Position.Partition)),
			attribute.Int64("messaging.kafka.offset", hold.Position.Offset),
			attribute.String("headgate.group", hold.Blocker.Stage.Group),
			attribute.String("headgate.state", string(hold.Blocker.State)),
		))
		if !hold.Released {
			span.SetStatus(codes.Error, "given up while held")
		}
		span.End(trace.WithTimestamp(hold.Since.Add(hold.Duration)))
	}
}

// OnHoldEnd turns each hold into an OpenTelemetry span.
func ExampleConfig_openTelemetry() {
	spans := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("aml")

	cluster, err := headgatetest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = tracker.Close() }()

	gate, err := headgate.New(headgate.Config{
		Tracker:   tracker,
		Groups:    []string{"graph"},
		OnHoldEnd: traceHolds(tracer),
		// Only because this example's message doesn't come from Kafka.
		Position: func(*message.Message) (watermark.Position, bool) {
			return watermark.Position{Topic: "payments", Offset: 23}, true
		},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}

	// graph never commits, so the message is held until its context ends.
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_, _ = gate.Middleware(message.PassthroughHandler)(message.NewMessageWithContext(ctx, "1", nil))

	for _, span := range spans.Ended() {
		fmt.Printf("%s: %s\n", span.Name(), span.Status().Description)
	}
	// Output: hold payments: given up while held
}

func TestTraceHoldsRecordsAReleaseUnderTheMessagesSpan(t *testing.T) {
	t.Parallel()
	spans := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("aml")
	cluster := headgatetest.New(t)
	topic, group := cluster.Topic(t, 2), cluster.Group(t, "graph")
	cluster.CommitPast(t, group, cluster.Message(t, topic, 1, nil))
	msg := cluster.Message(t, topic, 1, nil)

	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, tracker.Close()) }()
	gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{group}, OnHoldEnd: traceHolds(tracer), Position: headgatetest.Position}, nil)
	require.NoError(t, err)

	ctx, parent := tracer.Start(t.Context(), "process")
	msg.SetContext(ctx)
	ended := make(chan error, 1)
	go func() {
		_, err := gate.Middleware(message.PassthroughHandler)(msg)
		ended <- err
	}()
	require.Eventually(t, func() bool {
		partitions := gate.Status().Partitions
		return len(partitions) == 2 && partitions[1].Dependencies[0].State == watermark.StateBehind
	}, 30*time.Second, 10*time.Millisecond)
	since, stillHeld := gate.Status().Partitions[1].Held[0].Since, time.Now()
	cluster.CommitPast(t, group, msg)
	require.NoError(t, <-ended)

	require.Len(t, spans.Ended(), 1)
	span := spans.Ended()[0]
	assert.Equal(t, parent.SpanContext(), span.Parent())
	assert.Equal(t, codes.Unset, span.Status().Code)
	assert.WithinRange(t, span.StartTime(), since, stillHeld)
	assert.WithinRange(t, span.EndTime(), stillHeld, time.Now())
	assert.Subset(t, span.Attributes(), []attribute.KeyValue{
		attribute.String("messaging.destination.name", topic),
		attribute.String("messaging.destination.partition.id", "1"),
		attribute.Int64("messaging.kafka.offset", 1),
		attribute.String("headgate.group", group),
	})
}
