package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// runGated is a member of a gated group: a Watermill router whose handlers record each call.
func runGated(ctx context.Context, s spec, j *journal) error {
	logger := watermill.NewStdLogger(false, false)
	config := subscriberConfig(s)
	newCopyTap(s.Group, j).install(config.OverwriteSaramaConfig)
	tracker, err := watermark.NewTracker(watermark.Config{
		Brokers: s.Brokers, OverwriteSaramaConfig: config.OverwriteSaramaConfig, MaxAge: maxAge, WaiverTopic: waiverTopic,
		MaxReadsPerSecond: 30, // The brokers share a machine with every member.
	}, logger)
	if err != nil {
		return err
	}
	defer func() { _ = tracker.Close() }()
	gate, err := headgate.New(gateConfig(s.Group, tracker, j), logger)
	if err != nil {
		return err
	}
	defer func() { _ = gate.Close() }()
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
	live.subscriber, live.middleware, err = subscribe(s, gate, config, j, logger)
	if err != nil {
		return err
	}
	switch s.Group {
	case offByOne:
		return route(ctx, logger, live)
	case careless:
		return routeCarelessly(ctx, s, logger, live, copies)
	}
	copies.subscriber = live.subscriber
	copies.middleware = live.middleware
	return route(ctx, logger, live, copies)
}

// subscribe returns the gate's subscriber, or Watermill's with the gate attached and the middleware to go with it.
func subscribe(s spec, gate *headgate.Gate, config kafka.SubscriberConfig, j *journal, logger watermill.LoggerAdapter) (message.Subscriber, []message.HandlerMiddleware, error) {
	var err error
	if !s.Plain && !s.Group.isControl() {
		config, err = withPromptCommits(config, logger)
		if err != nil {
			return nil, nil, err
		}
	}
	if s.Group == viaSubscriber || s.Group == viaOrigin {
		subscriber, err := gate.NewSubscriber(config, logger)
		return subscriber, nil, err
	}
	if s.Group == offByOne {
		// A gate takes Position's word only for a subscriber that is not attached, and guards no such subscriber's start.
		config.OverwriteSaramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
		subscriber, err := kafka.NewSubscriber(config, logger)
		return subscriber, []message.HandlerMiddleware{gate.Middleware}, err
	}
	var outer []message.HandlerMiddleware
	if s.Group == viaMiddleware {
		outer, err = outerMiddleware(s.Group, j)
	}
	if err := errors.Join(err, gate.Attach(&config)); err != nil {
		return nil, nil, err
	}
	subscriber, err := kafka.NewSubscriber(config, logger)
	return subscriber, append(outer, gate.Middleware), err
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
		config.Recheck = nil
		config.Position = oneTooLow
	case careless:
		config.Recheck = nil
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
