package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// runGated is a member of a gated group: a Watermill router whose handlers record each call.
func runGated(ctx context.Context, s spec, j *journal) error {
	logger := watermill.NewStdLogger(false, false)
	// The brokers share a machine with every member, so the trackers read less often than by default.
	tracker, err := watermark.NewTracker(watermark.Config{
		Brokers: s.Brokers, OverwriteSaramaConfig: watchingCopies(s.Group, j), MaxReadsPerSecond: 30, MaxAge: maxAge, WaiverTopic: waiverTopic,
	}, logger)
	if err != nil {
		return err
	}
	defer func() { _ = tracker.Close() }()
	gate, err := headgate.New(gateConfig(s.Group, tracker, j), logger)
	if err != nil {
		return err
	}
	go printStatusWhenAsked(gate)
	apis, err := openAPIs(s.Journal)
	if err != nil {
		return err
	}
	h, status := &handler{group: s.Group, journal: j, apis: apis}, gate.Status
	if s.Group == careless {
		status = wrongCount(gate)
	}
	go h.audit(ctx, status)

	live := consumer{topic: s.Group.topic(), handle: func(msg *message.Message) error {
		return h.deliver(msg, position(msg), outcomes{handled, refused, unanswered})
	}}
	copies := consumer{topic: s.Group.recheckTopic(), handle: func(msg *message.Message) error {
		original, ok := headgate.RecheckFromCtx(msg.Context())
		if s.Group != careless && (!ok || original.Topic != s.Group.topic()) {
			panic(fmt.Sprintf("the copy at %+v gives %+v as its original", position(msg), original))
		}
		return h.deliver(msg, original, outcomes{rechecked, recheckRefused, copyUnanswered})
	}}
	if err := subscribe(s, gate, &live, &copies, logger); err != nil {
		return err
	}
	if s.Group == offByOne {
		return route(ctx, logger, live)
	}
	return route(ctx, logger, live, copies)
}

// subscribe gives both handlers the gate's subscriber, or the first one Watermill's and the gate's middleware.
func subscribe(s spec, gate *headgate.Gate, live, copies *consumer, logger watermill.LoggerAdapter) (err error) {
	config := subscriberConfig(s)
	if s.Group == viaSubscriber || s.Group == viaOrigin {
		if !s.Plain {
			if config, err = withPromptCommits(config, logger); err != nil {
				return err
			}
		}
		live.subscriber, err = gate.NewSubscriber(config, logger)
		copies.subscriber = live.subscriber
		return err
	}

	live.middleware = []message.HandlerMiddleware{gate.Middleware}
	if err := gate.Attach(&config); err != nil {
		return err
	}
	if live.subscriber, err = kafka.NewSubscriber(config, logger); err != nil {
		return err
	}
	config = subscriberConfig(s)
	config.ConsumerGroup = s.Group.recheckTopic()
	switch s.Group {
	case viaMiddleware:
		copies.subscriber, err = gate.NewSubscriber(config, logger)
	case careless:
		live.middleware = append(live.middleware, loseMarks)
		copies.middleware = append(copies.middleware, loseCopies)
		copies.subscriber, err = kafka.NewSubscriber(config, logger)
	}
	return err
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
		Recheck: &headgate.Recheck{Topic: g.recheckTopic()},
		OnHoldEnd: func(_ context.Context, hold headgate.Hold) {
			j.record(entry{event: held, group: g, detail: uint8(dependencyNamed(hold.Blocker.Stage.Group))})
		},
	}
	switch g {
	case viaOrigin:
		config.Dependencies = []watermark.Dependency{{Topic: edgesTopic, Origin: paymentsTopic, Group: aggregates.String()}}
	case offByOne:
		config.Recheck, config.Position = nil, oneTooLow
	case careless:
		config.Waived = waivedForGood
	}
	return config
}

// printStatusWhenAsked answers SIGUSR1 on standard output.
func printStatusWhenAsked(gate *headgate.Gate) {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	for range asked {
		status := gate.Status()
		fmt.Printf("  waivers %+v, from %+v\n", status.Waivers, status.WaiverTopic)
		printHolds(status)
		if status.Recheck != nil {
			fmt.Println("  copies:")
			printHolds(*status.Recheck)
		}
	}
}

func printHolds(status headgate.Status) {
	for _, h := range status.OwnHolds {
		fmt.Printf("  %s partition %d: %s: %s\n", h.Topic, h.Partition, h.State, h.Detail)
	}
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
