package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// recheckMetrics have names of their own. Copies are meant to wait out an outage, which an alert on long holds must not report.
type recheckMetrics struct{ heldPartitions, longestHold, skipped *prometheus.Desc }

func newRecheckMetrics(desc describe) recheckMetrics {
	return recheckMetrics{
		heldPartitions: desc("headgate_recheck_held_partitions",
			"Partitions of the originals' topic from which the stage holds a copy.", "topic", "dependency", "group", "stage_topic"),
		longestHold: desc("headgate_recheck_longest_hold_seconds",
			"Age of the longest current hold of a copy by the stage in the state, or 0 if there is none.",
			"topic", "dependency", "group", "stage_topic", "state"),
		skipped: desc("headgate_recheck_skipped_total",
			"Copies that could not be checked in full, since the dependency skipped their originals.", "topic", "dependency"),
	}
}

func (m recheckMetrics) collect(gauge setGauge, counter setCounter, copies *watermark.Status) {
	if copies == nil {
		return
	}
	for key, d := range summarize(*copies) {
		counter(m.skipped, d.earlySkipped, key.topic, key.name)
		for stage, s := range d.stages {
			gauge(m.heldPartitions, float64(s.held), key.topic, key.name, stage.Group, stage.Topic)
			for state := range s.partitions {
				gauge(m.longestHold, s.longestHold[state].Seconds(), key.topic, key.name, stage.Group, stage.Topic, string(state))
			}
		}
	}
}
