package main

// A commit says that a service has handled a payment, not that it is still up. When one
// dies, the gate releases what it had committed, and the call fails. The detectors then return
// headgate.Unavailable, and the gate holds the payment and tries again. That takes a Nack,
// so these lines keep such payments out of the dead-letter topic.

import (
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
)

// errMalformed marks a message that can never succeed.
var errMalformed = errors.New("malformed message")

// poisonQueue is for a handler that calls other services. It goes after the gate's middleware.
func (c *cluster) poisonQueue(publisher message.Publisher) (message.HandlerMiddleware, error) {
	// Name what is dead-lettered, not what is spared. No list of a call's failures is complete.
	return middleware.PoisonQueueWithFilter(publisher, c.deadLetters, func(err error) bool {
		return errors.Is(err, errMalformed)
	})
}
