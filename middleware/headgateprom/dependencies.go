package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// dependencyMetrics say how each dependency stands, and what each of its stages holds.
// The gate's own holds have the same series, with no dependency and the service's own group.
type dependencyMetrics struct {
	holdDuration, early, waived, readingAge *prometheus.Desc
	heldPartitions, distance, lag           *prometheus.Desc
	partitions, longestHold                 *prometheus.Desc
}

func newDependencyMetrics(add describe) dependencyMetrics {
	return dependencyMetrics{
		holdDuration: add("headgate_hold_duration_seconds",
			"Duration of the holds that have ended, by their last blocker.", "topic", "dependency"),
		early: add("headgate_early_releases_total",
			"Deliveries that went before the dependency was known to be past them, or that it did not or may not have read.", "topic", "dependency", "reason"),
		waived: add("headgate_dependency_waived",
			"1 if the dependency is waived, and 0 if it is enforced.", "topic", "dependency"),
		readingAge: add("headgate_reading_age_seconds",
			"Age of the latest good reading, on the partition where it is oldest. Absent before the first.", "topic", "dependency"),
		heldPartitions: add("headgate_held_partitions",
			"Partitions on which the stage holds a message.", "topic", "dependency", "group", "stage_topic"),
		distance: add("headgate_distance_offsets",
			"Offsets that the stage must commit to pass the message that is held or went early, at most. This is not its lag.",
			"topic", "dependency", "group", "stage_topic"),
		lag: add("headgate_lag_offsets",
			"Offsets from the stage's commit to the partition's end, on the partition where they are most. Absent if unknown.",
			"topic", "dependency", "group", "stage_topic"),
		partitions: add("headgate_partitions",
			"Partitions on which the stage is in the state, held or not.", "topic", "dependency", "group", "stage_topic", "state"),
		longestHold: add("headgate_longest_hold_seconds",
			"Age of the longest current hold by the stage in the state, or 0 if there is none.",
			"topic", "dependency", "group", "stage_topic", "state"),
	}
}

func (m dependencyMetrics) collect(out scrape, status watermark.Status) {
	for own, summary := range summarizeOwnHolds(status) {
		m.collectStage(out, dependencyKey{topic: own.Topic}, own, summary)
	}
	for key, d := range summarize(status) {
		out <- prometheus.MustNewConstHistogram(m.holdDuration, d.holds, d.heldFor.Seconds(), d.buckets, key.topic, key.name)
		for reason, deliveries := range d.early {
			out.counter(m.early, deliveries, key.topic, key.name, string(reason))
		}
		out.gauge(m.waived, oneIf(d.waived), key.topic, key.name)
		if d.readingAge > 0 {
			out.gauge(m.readingAge, d.readingAge.Seconds(), key.topic, key.name)
		}
		for stage, summary := range d.stages {
			m.collectStage(out, key, stage, summary)
			out.gauge(m.distance, float64(summary.distance), key.topic, key.name, stage.Group, stage.Topic)
			if summary.lag != unknownLag {
				out.gauge(m.lag, float64(summary.lag), key.topic, key.name, stage.Group, stage.Topic)
			}
		}
	}
}

func (m dependencyMetrics) collectStage(out scrape, key dependencyKey, stage watermark.Stage, summary *stageSummary) {
	out.gauge(m.heldPartitions, float64(summary.held), key.topic, key.name, stage.Group, stage.Topic)
	for state, partitions := range summary.partitions {
		labels := []string{key.topic, key.name, stage.Group, stage.Topic, string(state)}
		out.gauge(m.partitions, float64(partitions), labels...)
		out.gauge(m.longestHold, summary.longestHold[state].Seconds(), labels...)
	}
}
