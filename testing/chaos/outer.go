package main

import (
	"errors"
	"log"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
)

// handlerTimeout is shorter than many holds, and than every outage.
const handlerTimeout = 500 * time.Millisecond

// reachedGate is a key of a message's metadata. It is set once the outer middleware has passed the message on.
const reachedGate = "reached_gate"

// outerMiddleware returns what a service had before it added the gate, which goes last.
// If any of it took a hold or an outage for a failure, the message would become a dead letter.
func outerMiddleware(g group, j *journal) ([]message.HandlerMiddleware, error) {
	poisonQueue, err := middleware.PoisonQueue(deadLetters{g, j}, "dead letters")
	retry := middleware.Retry{MaxRetries: 3, InitialInterval: time.Millisecond, MaxInterval: time.Millisecond, Multiplier: 1}
	return []message.HandlerMiddleware{poisonQueue, middleware.Timeout(handlerTimeout), retry.Middleware, noteArrival}, err
}

func noteArrival(gate message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		msg.Metadata.Set(reachedGate, "true")
		return gate(msg)
	}
}

// deadLetters is the poison queue's publisher, which writes to the journal.
type deadLetters struct {
	group   group
	journal *journal
}

// Publish refuses a message that the gate never saw, so that it comes again. Retry gives one up unseen
// if its context has ended on the way there, as it does when the process is frozen or shut down just then.
func (d deadLetters) Publish(_ string, letters ...*message.Message) error {
	for _, msg := range letters {
		if msg.Metadata.Get(reachedGate) == "" {
			return errors.New("the message never reached the gate")
		}
		at := position(msg)
		log.Printf("a dead letter at %+v: %s", at, msg.Metadata.Get(middleware.ReasonForPoisonedKey))
		d.journal.record(entryFor(deadLettered, d.group, msg.Payload, at.Partition, at.Offset))
	}
	return nil
}

func (deadLetters) Close() error { return nil }
