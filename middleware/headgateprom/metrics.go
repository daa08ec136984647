package headgateprom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// metrics describes one gate's metrics. Its name is a constant label, so that a
// registry refuses a second gate with that name at once, and not at each scrape.
type metrics struct {
	all []*prometheus.Desc

	holdDuration, early, waived, readingAge *prometheus.Desc
	heldPartitions, distance, lag           *prometheus.Desc
	partitions, longestHold                 *prometheus.Desc
	readings, readingErrors, cluster        *prometheus.Desc

	backlog   backlogMetrics
	loss      lossMetrics
	recheck   recheckMetrics
	retention retentionMetrics
	waivers   waiverMetrics
}

// describe adds a metric to a gate's.
type describe func(name, help string, labels ...string) *prometheus.Desc

// setGauge and setCounter add a series to a scrape.
type (
	setGauge   func(desc *prometheus.Desc, value float64, labels ...string)
	setCounter func(desc *prometheus.Desc, value uint64, labels ...string)
)

func newMetrics(gate string) *metrics {
	m := &metrics{}
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		d := prometheus.NewDesc(name, help, labels, prometheus.Labels{"gate": gate})
		m.all = append(m.all, d)
		return d
	}
	m.holdDuration = desc("headgate_hold_duration_seconds",
		"Duration of the holds that have ended, by their last blocker.", "topic", "dependency")
	m.early = desc("headgate_early_releases_total",
		"Deliveries that went before the dependency was known to be past them, or that it skipped.", "topic", "dependency", "reason")
	m.waived = desc("headgate_dependency_waived",
		"1 if the dependency is waived, and 0 if it is enforced.", "topic", "dependency")
	m.readingAge = desc("headgate_reading_age_seconds",
		"Age of the latest good reading, on the partition where it is oldest. Absent before the first.", "topic", "dependency")
	m.heldPartitions = desc("headgate_held_partitions",
		"Partitions on which the stage holds a message.", "topic", "dependency", "group", "stage_topic")
	m.distance = desc("headgate_distance_offsets",
		"Offsets that the stage must commit to pass the message that is held or went early, at most. This is not its lag.",
		"topic", "dependency", "group", "stage_topic")
	m.lag = desc("headgate_lag_offsets",
		"Offsets from the stage's commit to the partition's end, on the partition where they are most. Absent if unknown.",
		"topic", "dependency", "group", "stage_topic")
	m.partitions = desc("headgate_partitions",
		"Partitions on which the stage is in the state, held or not.", "topic", "dependency", "group", "stage_topic", "state")
	m.longestHold = desc("headgate_longest_hold_seconds",
		"Age of the longest current hold by the stage in the state, or 0 if there is none.",
		"topic", "dependency", "group", "stage_topic", "state")
	m.readings = desc("headgate_readings_total",
		"Readings of the group by the gate's tracker, failed ones included.", "group")
	m.readingErrors = desc("headgate_reading_errors_total",
		"Readings of the group that failed, in whole or for a partition.", "group")
	m.cluster = desc("headgate_cluster_info",
		"Always 1. The label is the ID of the Kafka cluster that the gate reads. Absent if that gives none.", "cluster_id")
	m.backlog, m.recheck, m.retention, m.waivers = newBacklogMetrics(desc), newRecheckMetrics(desc), newRetentionMetrics(desc), newWaiverMetrics(desc)
	m.loss = newLossMetrics(desc)
	return m
}

func (m *metrics) collect(ch chan<- prometheus.Metric, status watermark.Status) {
	// These can't panic: a gate refuses a dependency whose names aren't valid UTF-8, and the rest go through asLabel.
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	counter := func(desc *prometheus.Desc, value uint64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}
	holds := func(topic, dependency string, stage watermark.Stage, s *stageSummary) {
		gauge(m.heldPartitions, float64(s.held), topic, dependency, stage.Group, stage.Topic)
		for state, partitions := range s.partitions {
			gauge(m.partitions, float64(partitions), topic, dependency, stage.Group, stage.Topic, string(state))
			gauge(m.longestHold, s.longestHold[state].Seconds(), topic, dependency, stage.Group, stage.Topic, string(state))
		}
	}

	for own, s := range summarizeOwnHolds(status) {
		holds(own.Topic, "", own, s)
	}
	for key, d := range summarize(status) {
		topic, name := key.topic, key.name
		ch <- prometheus.MustNewConstHistogram(m.holdDuration, d.holds, d.heldFor.Seconds(), d.buckets, topic, name)
		counter(m.early, d.earlyWaived, topic, name, string(watermark.EarlyWaived))
		counter(m.early, d.earlyStale, topic, name, string(watermark.EarlyStale))
		counter(m.early, d.earlySkipped, topic, name, string(watermark.EarlySkipped))
		gauge(m.waived, d.waived, topic, name)
		if d.readingAge > 0 {
			gauge(m.readingAge, d.readingAge.Seconds(), topic, name)
		}
		for stage, s := range d.stages {
			holds(topic, name, stage, s)
			gauge(m.distance, float64(s.distance), topic, name, stage.Group, stage.Topic)
			if s.lag >= 0 {
				gauge(m.lag, float64(s.lag), topic, name, stage.Group, stage.Topic)
			}
		}
	}
	for _, g := range status.Groups {
		counter(m.readings, g.Readings, g.Group)
		counter(m.readingErrors, g.Errors, g.Group)
	}
	if status.ClusterID != "" {
		gauge(m.cluster, 1, asLabel(status.ClusterID))
	}
	m.backlog.collect(gauge, status.Backlogs)
	m.loss.collect(gauge, counter, status)
	m.recheck.collect(gauge, counter, status)
	m.retention.collect(gauge, status)
	m.waivers.collect(gauge, status)
}

func asValue(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

func asLabel(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
