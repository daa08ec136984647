// Command router_example runs a small anti-money-laundering system on Kafka,
// with each detector both gated and ungated, and counts what each one misses
// when a service that it calls falls behind.
//
//	payments ─┬─ extractor ─ edges ─ graph ◀─┐
//	          ├─ aggregates ◀────────────────┤ HTTP
//	          └─ aml and fraud detectors ────┘
//
// The other files in this folder are the services, and are meant to be copied. Start with
// gates.go. This file only hands them to the harness, which sends the traffic and keeps score.
package main

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/router_example/internal/harness"
)

func main() { harness.Main(newSystem) }

func newSystem(given harness.Config) harness.System {
	c := config(given)
	graph, aggregates := newGraph(), newAggregates()
	reportingTo := func(report harness.Report) detector {
		return detector{config: c, report: func(msg *message.Message, f finding) { report(msg, harness.Finding(f)) }}
	}
	return harness.System{
		Extractor:     decoding(extractor{c}.handle),
		Graph:         decoding(graph.handle),
		GraphAPI:      endpoint(graph.relationsOf),
		Aggregates:    decoding(aggregates.handle),
		AggregatesAPI: endpoint(aggregates.activityOf),
		RunDependency: func(ctx context.Context, group, topic string, handler message.NoPublishHandlerFunc) error {
			return runDependency(ctx, c.subscriber(group), topic, handler, c.Logger)
		},

		AML:          func(report harness.Report) message.NoPublishHandlerFunc { return decoding(reportingTo(report).aml) },
		Fraud:        func(report harness.Report) message.NoPublishHandlerFunc { return decoding(reportingTo(report).fraud) },
		AMLGate:      amlGate(c),
		FraudGate:    fraudGate(c),
		WaivableGate: waivable(c, amlGate(c)),
		NewGated: func(group string, gate headgate.Config, handler message.NoPublishHandlerFunc) (harness.Gated, error) {
			return newGatedService(c, group, gate, handler)
		},
	}
}
