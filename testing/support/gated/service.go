// Package gated gives Headgate's own tests a service: a router with a gate, which records what it handled.
package gated

import (
	"cmp"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
)

// Config describes a service. Form, Gate, Subscriber and Topic are required.
type Config struct {
	Form       rig.Form
	Gate       *headgate.Gate
	Subscriber kafka.SubscriberConfig
	Topic      string

	// Outer comes before the gate's middleware, and Inner after it.
	Outer, Inner []message.HandlerMiddleware
	// Handler gets each message once the journal has it. With none, every message is acked.
	Handler message.NoPublishHandlerFunc
	// Journal may be shared by several services. The default is a new one.
	Journal *Journal
	// Logger is the subscriber's.
	Logger watermill.LoggerAdapter
}

// Service is a running router with one handler, which is named "detect".
type Service struct {
	*Journal

	Gate   *headgate.Gate
	Router *message.Router
	// Stop closes the router before the test ends.
	Stop func()
}

// Start runs a service until the test ends.
func Start(t testing.TB, config Config) *Service {
	t.Helper()
	s := &Service{Journal: cmp.Or(config.Journal, &Journal{}), Gate: config.Gate}
	s.Router = rig.Router(config.Form, config.Gate, config.Outer...)
	s.Router.AddMiddleware(config.Inner...)
	subscriber := rig.Subscriber(t, config.Form, config.Gate, config.Subscriber, config.Logger)
	s.Router.AddConsumerHandler("detect", config.Topic, subscriber, s.Recording(config.Handler))
	s.Stop = rig.Run(t, s.Router)
	return s
}
