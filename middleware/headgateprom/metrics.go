package headgateprom

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// metrics are those of one gate. The gate's name is a constant label, so that a
// registry refuses a second gate with that name at once, and not at each scrape.
type metrics struct {
	descs    []*prometheus.Desc
	subjects []subject
}

// A subject is a few metrics that belong together. Each has a file of its own.
type subject interface {
	collect(out scrape, status watermark.Status)
}

// describe adds a metric to those of a gate.
type describe func(name, help string, labels ...string) *prometheus.Desc

func newMetrics(gate string) *metrics {
	m := &metrics{}
	add := func(name, help string, labels ...string) *prometheus.Desc {
		desc := prometheus.NewDesc(name, help, labels, prometheus.Labels{"gate": gate})
		m.descs = append(m.descs, desc)
		return desc
	}
	m.subjects = []subject{
		newProgressMetrics(add),
		newDependencyMetrics(add),
		newTrackerMetrics(add),
		newBacklogMetrics(add),
		newLossMetrics(add),
		newRetentionMetrics(add),
		newRecheckMetrics(add),
		newWaiverMetrics(add),
	}
	return m
}

func (m *metrics) collect(ch chan<- prometheus.Metric, status watermark.Status) {
	for _, s := range m.subjects {
		s.collect(ch, status)
	}
}

// A scrape takes series. Its methods panic on a label that isn't valid UTF-8. A gate
// refuses a dependency with such a name, and every other name must go through asLabel.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func asLabel(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

func partitionLabel(partition int32) string { return strconv.Itoa(int(partition)) }
