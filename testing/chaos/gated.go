package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// nackOneIn deliveries are refused, so that resends pass the gate too.
const nackOneIn = 10_000

// runGated is a member of a gated group: a Watermill router whose handler records each call.
func runGated(ctx context.Context, s spec, j *journal) error {
	logger := watermill.NewStdLogger(false, false)
	// The brokers share a machine with every member, so the trackers read less often than by default.
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: s.Brokers, MaxReadsPerSecond: 30}, logger)
	if err != nil {
		return err
	}
	defer func() { _ = tracker.Close() }()
	gate, err := headgate.New(gateConfig(s.Group, tracker, j), logger)
	if err != nil {
		return err
	}
	go printStatusWhenAsked(gate)

	router, err := message.NewRouter(message.RouterConfig{}, logger)
	if err != nil {
		return err
	}
	var subscriber message.Subscriber
	if s.Group == viaSubscriber || s.Group == viaOrigin {
		subscriber, err = gate.NewSubscriber(subscriberConfig(s), logger)
	} else {
		router.AddMiddleware(gate.Middleware)
		subscriber, err = kafka.NewSubscriber(subscriberConfig(s), logger)
	}
	if err != nil {
		return err
	}
	router.AddConsumerHandler(s.Group.String(), s.Group.topic(), subscriber, func(msg *message.Message) error {
		at := position(msg)
		if rand.IntN(nackOneIn) == 0 {
			j.record(entryFor(refused, s.Group, msg.Payload, at.Partition, at.Offset))
			return errors.New("refused on purpose")
		}
		j.record(entryFor(handled, s.Group, msg.Payload, at.Partition, at.Offset))
		return nil
	})
	if err := router.Run(ctx); ctx.Err() == nil {
		return err
	}
	return subscriber.Close()
}

func gateConfig(g group, tracker *watermark.Tracker, j *journal) headgate.Config {
	config := headgate.Config{
		Tracker: tracker,
		Name:    g.String(),
		Dependencies: []watermark.Dependency{
			{Topic: paymentsTopic, Group: aggregates.String()},
			{Topic: paymentsTopic, Group: extractor.String(), Then: []watermark.Stage{{Topic: edgesTopic, Group: graph.String()}}},
		},
		OnHoldEnd: func(_ context.Context, hold headgate.Hold) {
			blocker := slices.Index(groupNames[:], hold.Blocker.Stage.Group)
			if blocker < 0 {
				panic(fmt.Sprintf("a hold names no dependency as its blocker: %+v", hold))
			}
			j.record(entry{event: held, group: g, detail: uint8(blocker)})
		},
	}
	switch g {
	case viaOrigin:
		config.Dependencies = []watermark.Dependency{{Topic: edgesTopic, Origin: paymentsTopic, Group: aggregates.String()}}
	case offByOne:
		config.Position = func(msg *message.Message) (watermark.Position, bool) {
			at := position(msg)
			at.Offset = max(at.Offset-1, 0)
			return at, true
		}
	}
	return config
}

func subscriberConfig(s spec) kafka.SubscriberConfig {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Group.Session.Timeout = sessionTimeout
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Group.Rebalance.Timeout = rebalanceTimeout
	config.Consumer.Group.Rebalance.Retry.Backoff = 500 * time.Millisecond
	config.Consumer.Retry.Backoff = 500 * time.Millisecond
	config.Metadata.RefreshFrequency = 3 * time.Second
	config.Net.ReadTimeout = rebalanceTimeout + 2*time.Second
	if s.Group == viaOrigin {
		config.Version = sarama.V2_8_0_0
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	}
	return kafka.SubscriberConfig{
		Brokers: s.Brokers, ConsumerGroup: s.Group.String(), Unmarshaler: kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: config, NackResendSleep: 10 * time.Millisecond,
	}
}

func position(msg *message.Message) watermark.Position {
	partition, _ := kafka.MessagePartitionFromCtx(msg.Context())
	offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
	return watermark.Position{Topic: message.SubscribeTopicFromCtx(msg.Context()), Partition: partition, Offset: offset}
}

// printStatusWhenAsked answers SIGUSR1 on standard output.
func printStatusWhenAsked(gate *headgate.Gate) {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	for range asked {
		status := gate.Status()
		for _, p := range status.Partitions {
			fmt.Printf("  %s partition %d: watermark %d\n", p.Topic, p.Partition, p.Watermark)
			for _, h := range p.Held {
				fmt.Printf("    offset %d held for %s\n", h.Offset, status.Time.Sub(h.Since).Round(time.Millisecond))
			}
			for _, standing := range p.Dependencies {
				fmt.Printf("    %s\n", standing)
			}
		}
	}
}
