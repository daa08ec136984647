// Package headgateprom exports gates' status as Prometheus metrics. Register
// one collector for all the gates of a process:
//
//	prometheus.MustRegister(headgateprom.NewCollector(gate))
//
// docs/monitoring.md describes each metric, and comes with alert rules and a dashboard.
// A series has the label partition only while this instance has had a message of that
// partition, so the number of the others follows the gates, topics and dependencies.
package headgateprom

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/middleware/headgate"
)

// NewCollector returns a collector that takes each gate's status at every
// scrape, which asks Kafka nothing. Several collectors can share a registry.
//
// Registering it fails, with the cause, if there is no gate, if one is nil, or
// if two have the same name.
func NewCollector(gates ...*headgate.Gate) prometheus.Collector {
	if len(gates) == 0 {
		return invalidCollector{errors.New("headgateprom: no gate: give NewCollector at least one")}
	}
	c := collector{}
	for i, gate := range gates {
		if gate == nil {
			return invalidCollector{fmt.Errorf("headgateprom: gate %d is nil: make it with headgate.Attach or headgate.New first", i+1)}
		}
		name := gate.Status().Name
		if _, taken := c[name]; taken {
			return invalidCollector{fmt.Errorf("headgateprom: two gates are named %q: give each its own Config.Name", name)}
		}
		c[name] = collectedGate{gate: gate, metrics: newMetrics(name)}
	}
	return c
}

// collector has the gates by their names.
type collector map[string]collectedGate

type collectedGate struct {
	gate    *headgate.Gate
	metrics *metrics
}

func (c collector) Describe(ch chan<- *prometheus.Desc) {
	for _, g := range c {
		for _, desc := range g.metrics.descs {
			ch <- desc
		}
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	for _, g := range c {
		g.metrics.collect(ch, g.gate.Status())
	}
}

// invalidCollector makes a registry refuse it with the error.
type invalidCollector struct{ err error }

func (c invalidCollector) Describe(ch chan<- *prometheus.Desc) {
	ch <- prometheus.NewInvalidDesc(c.err)
}

func (c invalidCollector) Collect(ch chan<- prometheus.Metric) {
	ch <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(c.err), c.err)
}
