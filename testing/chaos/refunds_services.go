package main

// The refunds are a second, slower pipeline, whose services keep Watermill's defaults:
// the publisher's acks=1, and the start at the newest offset. Retention overtakes them.

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// skippedWork is what a skipped refund takes, so that a kill can come part of the way through a range.
const skippedWork = 40 * time.Millisecond

var refundDependencies = []watermark.Dependency{
	{Topic: refundsTopic, Group: archive.String()},
	{Topic: refundsTopic, Group: ledger.String(), Then: []watermark.Stage{{Topic: postingsTopic, Group: books.String()}}},
}

// runRefundService is the only member of one of the refunds' groups.
func runRefundService(ctx context.Context, s spec, j *journal) error {
	logger := watermill.NewStdLogger(false, false)
	switch s.Group {
	case ledger:
		return runLedger(ctx, s, j, logger)
	case refunder:
		return runRefunder(ctx, s, j, logger)
	case markless:
		return runMarkless(ctx, s, j, logger)
	default:
		return serve(ctx, s, subscriberConfig(s), logger, recordAs(worked, s.Group, j))
	}
}

// serve runs one handler on Watermill's own subscriber.
func serve(ctx context.Context, s spec, config kafka.SubscriberConfig, logger watermill.LoggerAdapter,
	handle message.NoPublishHandlerFunc, middleware ...message.HandlerMiddleware,
) error {
	subscriber, err := kafka.NewSubscriber(config, logger)
	if err != nil {
		return err
	}
	return route(ctx, logger, consumer{topic: s.Group.topic(), subscriber: subscriber, middleware: middleware, handle: handle})
}

// recordAs returns a handler whose only work is an entry in the journal.
func recordAs(what event, g group, j *journal) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		at := position(msg)
		j.record(entryFor(what, g, msg.Payload, at.Partition, at.Offset))
		return nil
	}
}

// runLedger publishes a posting for each refund, with acks=1.
func runLedger(ctx context.Context, s spec, j *journal, logger watermill.LoggerAdapter) error {
	config, err := withPromptCommits(subscriberConfig(s), logger)
	if err != nil {
		return err
	}
	publisher, err := defaultPublisher(s, logger)
	if err != nil {
		return err
	}
	record := recordAs(worked, ledger, j)
	return serve(ctx, s, config, logger, func(msg *message.Message) error {
		if err := publisher.Publish(postingsTopic, message.NewMessage(watermill.NewUUID(), msg.Payload)); err != nil {
			return err
		}
		return record(msg)
	})
}

// defaultPublisher has Watermill's settings, but is quicker to give up on a broker and to find a new leader.
func defaultPublisher(s spec, logger watermill.LoggerAdapter) (message.Publisher, error) {
	config := kafka.DefaultSaramaSyncPublisherConfig()
	config.Net.ReadTimeout = 3 * time.Second
	config.Metadata.RefreshFrequency = 3 * time.Second
	config.Metadata.Retry.Backoff = 250 * time.Millisecond
	return kafka.NewPublisher(kafka.PublisherConfig{Brokers: s.Brokers, Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: config}, logger)
}

// runRefunder is the gated service, set up as in the README.
func runRefunder(ctx context.Context, s spec, j *journal, logger watermill.LoggerAdapter) error {
	config := subscriberConfig(s)
	gate, err := headgate.Attach(&config, headgate.Config{Dependencies: refundDependencies}, logger)
	if err != nil {
		return err
	}
	defer func() { _ = gate.Close() }()
	outer, err := outerMiddleware(s.Group, j)
	if err != nil {
		return err
	}
	h := &handler{group: s.Group, journal: j}
	go h.audit(ctx, gate.Status)
	go printStatusWhenAsked(gate)
	go reportOvertaking(ctx, gate, j)
	return serve(ctx, s, config, logger, h.deliverRefund, append(outer, gate.Middleware)...)
}

// deliverRefund records which dependencies the message's mark names.
func (h *handler) deliverRefund(msg *message.Message) error {
	at := position(msg)
	e := entryFor(handled, h.group, msg.Payload, at.Partition, at.Offset)
	early, marked := headgate.EarlyFromCtx(msg.Context())
	for _, standing := range early.Behind {
		e.detail |= refundMark(group(slices.Index(groupNames[:], standing.Dependency.Group)))
	}
	if marked {
		h.marked.Add(1)
		time.Sleep(skippedWork)
	}
	h.journal.record(e)
	return nil
}

// reportOvertaking keeps recording the partitions on which the status says that retention has overtaken the archive.
func reportOvertaking(ctx context.Context, gate *headgate.Gate, j *journal) {
	for sleep(ctx, 250*time.Millisecond) {
		for _, p := range gate.Status().Partitions {
			for _, standing := range p.Dependencies {
				if standing.State == watermark.StateDeletedUnread && standing.Stage.Group == archive.String() {
					j.record(entry{event: overtaken, group: refunder, partition: uint8(p.Partition)})
				}
			}
		}
	}
}

// runMarkless is the control. It waits with Tracker.Wait, which marks nothing.
func runMarkless(ctx context.Context, s spec, j *journal, logger watermill.LoggerAdapter) error {
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: s.Brokers, MaxReadsPerSecond: 10}, logger)
	if err != nil {
		return err
	}
	defer func() { _ = tracker.Close() }()
	config := subscriberConfig(s)
	config.OverwriteSaramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest // No gate guards its start.
	record := recordAs(handled, markless, j)
	return serve(ctx, s, config, logger, func(msg *message.Message) error {
		if err := tracker.Wait(msg.Context(), position(msg), refundDependencies...); err != nil {
			return err
		}
		return record(msg)
	})
}
