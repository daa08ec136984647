// Package headgateprom exports gates' status as Prometheus metrics.
//
// Only the backlogs and the age have a series for each partition. The number of the others
// follows the gates, topics and dependencies. docs/monitoring.md describes each
// metric, and docs/alerts.yml has alert rules.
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
		return refused{errors.New("headgateprom: no gate: give NewCollector at least one")}
	}
	c := collector{}
	for i, g := range gates {
		if g == nil {
			return refused{fmt.Errorf("headgateprom: gate %d is nil: make it with headgate.New first", i+1)}
		}
		name := g.Status().Name
		if _, taken := c[name]; taken {
			return refused{fmt.Errorf("headgateprom: two gates are named %q: give each its own Config.Name", name)}
		}
		c[name] = namedGate{g, newMetrics(name)}
	}
	return c
}

type collector map[string]namedGate

type namedGate struct {
	gate    *headgate.Gate
	metrics *metrics
}

func (c collector) Describe(ch chan<- *prometheus.Desc) {
	for _, g := range c {
		for _, desc := range g.metrics.all {
			ch <- desc
		}
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	for _, g := range c {
		g.metrics.collect(ch, g.gate.Status())
	}
}

// refused is how a collector tells a registry that it is invalid.
type refused struct{ err error }

func (r refused) Describe(ch chan<- *prometheus.Desc) { ch <- prometheus.NewInvalidDesc(r.err) }

func (r refused) Collect(ch chan<- prometheus.Metric) {
	ch <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(r.err), r.err)
}
