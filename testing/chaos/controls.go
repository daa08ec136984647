package main

// These are the mistakes that the two controls make on purpose. Both also go on without
// an API that is down, and the careless one reads its copies with no gate.

import (
	"context"
	"math/rand/v2"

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

// wrongCount is the status of the copies, of which none goes early.
func wrongCount(gate *headgate.Gate) func() headgate.Status {
	return func() headgate.Status { return *gate.Status().Recheck }
}

// loseCopies acks every copy, and handles one in a hundred.
func loseCopies(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if rand.IntN(100) != 0 {
			return nil, nil
		}
		return next(msg)
	}
}
