package main

// A commit says that a service has handled a payment, not that it is still up.
// When one dies, the gate goes on releasing all that it had committed, and each
// call to it fails. These lines keep those payments out of the dead-letter topic.

import (
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
)

// errMalformed marks a message that can never succeed.
var errMalformed = errors.New("malformed message")

const (
	retries    = 3
	retryPause = 200 * time.Millisecond
)

// onFailure is the middleware for a handler that calls other services. It goes after the gate's.
func (c *cluster) onFailure(publisher message.Publisher) ([]message.HandlerMiddleware, error) {
	// After the last retry the message is Nacked, and comes again. Few retries
	// are best: a rebalance waits for them.
	retry := middleware.Retry{MaxRetries: retries, InitialInterval: retryPause, Multiplier: 2, MaxInterval: time.Second, Logger: c.logger}

	// Name what is dead-lettered, not what is spared. No list of a call's failures is complete.
	poison, err := middleware.PoisonQueueWithFilter(publisher, c.deadLetters, func(err error) bool {
		return errors.Is(err, errMalformed)
	})
	return []message.HandlerMiddleware{retry.Middleware, poison}, err
}
