package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/promptcommit"
)

// slowOneIn payments take long enough that the other dependencies pass them first.
// Only then would a commit that is ahead of the work show as an early delivery.
const slowOneIn = 3000

// runPrompt is a member of a dependency's group that is a Watermill router with prompt commits.
func runPrompt(ctx context.Context, s spec, j *journal) error {
	logger := watermill.NewStdLogger(false, false)
	config, err := withPromptCommits(subscriberConfig(s), logger)
	if err != nil {
		return err
	}
	subscriber, err := kafka.NewSubscriber(config, logger)
	if err != nil {
		return err
	}
	outage := outageOf(s.Group, s.Journal)
	return route(ctx, logger, consumer{topic: s.Group.topic(), subscriber: subscriber, handle: func(msg *message.Message) error {
		outage.sitOut(ctx)
		if rand.IntN(slowOneIn) == 0 {
			time.Sleep(between(rand.Int64N, 300*time.Millisecond, 1500*time.Millisecond))
		}
		at := position(msg)
		j.record(entryFor(worked, s.Group, msg.Payload, at.Partition, at.Offset))
		return nil
	}})
}

// withPromptCommits commits less often than by default, since the brokers share a machine with every member.
func withPromptCommits(config kafka.SubscriberConfig, logger watermill.LoggerAdapter) (kafka.SubscriberConfig, error) {
	return promptcommit.Wrap(config, promptcommit.Config{MaxCommitsPerSecond: 30}, logger)
}
