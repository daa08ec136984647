package rig

import (
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/testing/internal/bubble"
)

var handlersOfBubbles sync.Map

// uncollected keeps a bubble's handlers from the garbage collector, since the middleware's cleanup would reach into the bubble.
func uncollected(middleware message.HandlerMiddleware) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		handler := middleware(next)
		if bubble.Inside() {
			handlersOfBubbles.Store(&handler, true)
		}
		return handler
	}
}
