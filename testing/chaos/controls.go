package main

// These are the mistakes that the payments' two controls make on purpose. Both also go on without
// an API that is down, and the careless one reads its copies with no gate.

import (
	"context"
	"math/rand/v2"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

func oneTooLow(msg *message.Message) (watermark.Position, bool) {
	at := position(msg)
	at.Offset = max(at.Offset-1, 0)
	return at, true
}

// waivedForGood makes a gate release early whether or not the fleet has a waiver.
var waivedForGood = []string{aggregates.String(), graph.String(), balances.String()}

// loseMarks takes the context, and with it the mark, from one delivery in a hundred.
func loseMarks(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if rand.IntN(100) == 0 {
			msg = msg.Copy()
			msg.SetContext(context.Background())
		}
		return next(msg)
	}
}

// wrongCount is a status without its totals.
func wrongCount(gate *headgate.Gate) func() headgate.Status {
	return func() headgate.Status {
		status := gate.Status()
		status.Totals = nil
		return status
	}
}

// copyFew stands in for Recheck, and copies one early message in a hundred.
func copyFew(publisher message.Publisher) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if _, early := headgate.EarlyFromCtx(msg.Context()); early && rand.IntN(100) == 0 {
				_ = publisher.Publish(careless.recheckTopic(), msg.Copy()) // A copy that is lost is one more mistake.
			}
			return next(msg)
		}
	}
}

// routeCarelessly makes the careless gate's copies, loses some of its marks, and reads the copies with no gate.
func routeCarelessly(ctx context.Context, s spec, logger watermill.LoggerAdapter, live, copies consumer) error {
	publisher, err := defaultPublisher(s, logger)
	if err != nil {
		return err
	}
	live.middleware = append(live.middleware, copyFew(publisher), loseMarks)
	config := subscriberConfig(s)
	config.ConsumerGroup = s.Group.recheckTopic()
	config.OverwriteSaramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
	copies.subscriber, err = kafka.NewSubscriber(config, logger)
	if err != nil {
		return err
	}
	return route(ctx, logger, live, copies)
}
