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

	subscriber, middleware, err := gatedSubscriber(s, gate, logger)
	if err != nil {
		return err
	}
	return route(ctx, s.Group, subscriber, middleware, logger, func(msg *message.Message) error {
		at := position(msg)
		if rand.IntN(nackOneIn) == 0 {
			j.record(entryFor(refused, s.Group, msg.Payload, at.Partition, at.Offset))
			return errors.New("refused on purpose")
		}
		j.record(entryFor(handled, s.Group, msg.Payload, at.Partition, at.Offset))
		return nil
	})
}

// gatedSubscriber returns the gate's subscriber, or Watermill's and the gate's middleware.
func gatedSubscriber(s spec, gate *headgate.Gate, logger watermill.LoggerAdapter) (message.Subscriber, []message.HandlerMiddleware, error) {
	config := subscriberConfig(s)
	if s.Group == viaMiddleware || s.Group == offByOne {
		subscriber, err := kafka.NewSubscriber(config, logger)
		return subscriber, []message.HandlerMiddleware{gate.Middleware}, err
	}
	if !s.Plain {
		var err error
		if config, err = withPromptCommits(config, logger); err != nil {
			return nil, nil, err
		}
	}
	subscriber, err := gate.NewSubscriber(config, logger)
	return subscriber, nil, err
}

func gateConfig(g group, tracker *watermark.Tracker, j *journal) headgate.Config {
	config := headgate.Config{
		Tracker: tracker,
		Name:    g.String(),
		Dependencies: []watermark.Dependency{
			{Topic: paymentsTopic, Group: aggregates.String()},
			{Topic: paymentsTopic, Group: balances.String()},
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
