// Package harness puts the example's services through trouble. It sends the traffic, breaks
// the graph service, and scores the detectors. A service of your own needs none of it.
//
// It knows the services only as handlers, since a main package can't be imported.
package harness

import (
	"context"
	"net/http"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
)

// Config is what the services are given. It has the fields of the example's own config, in their order.
type Config struct {
	Brokers                                       []string
	Payments, Edges, DeadLetters, Waivers, Copies string
	Extractor, Graph, Aggregates                  string
	GraphURL, AggregatesURL                       string

	Publisher message.Publisher
	Client    *http.Client
	Logger    watermill.LoggerAdapter
}

// NewSystem makes the services, with no data in them, and starts none.
type NewSystem func(Config) System

// System is the example's services.
type System struct {
	// The dependencies have a handler each, which RunDependency runs until its context ends.
	Extractor, Graph, Aggregates message.NoPublishHandlerFunc
	GraphAPI, AggregatesAPI      http.Handler
	RunDependency                func(ctx context.Context, group, topic string, handler message.NoPublishHandlerFunc) error

	// The detectors are made once for each group that runs them. NewGated puts one behind a gate.
	AML, Fraud                       func(Report) message.NoPublishHandlerFunc
	AMLGate, FraudGate, WaivableGate headgate.Config
	NewGated                         func(group string, gate headgate.Config, handler message.NoPublishHandlerFunc) (Gated, error)
}

// Gated is a service that reads the payments through a gate.
type Gated interface {
	Gate() *headgate.Gate
	Run(context.Context) error
	Close() error
}

// Report takes a detector's finding on a message.
type Report func(*message.Message, Finding)

// Finding has the fields of the example's own finding, which describes them.
type Finding struct {
	Payment int
	Alerts  []string
	Stale   int
	Early   bool
}
