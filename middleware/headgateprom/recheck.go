package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// recheckMetrics have names of their own. Copies are meant to wait out an outage, which an alert on long holds must not report.
type recheckMetrics struct{ heldPartitions, longestHold, skipped, usable, unread *prometheus.Desc }

func newRecheckMetrics(desc describe) recheckMetrics {
	return recheckMetrics{
		heldPartitions: desc("headgate_recheck_held_partitions",
			"Partitions of the originals' topic from which the stage holds a copy.", "topic", "dependency", "group", "stage_topic"),
		longestHold: desc("headgate_recheck_longest_hold_seconds",
			"Age of the longest current hold of a copy by the stage in the state, or 0 if there is none.",
			"topic", "dependency", "group", "stage_topic", "state"),
		skipped: desc("headgate_recheck_skipped_total",
			"Copies that could not be checked in full, since the dependency skipped their originals.", "topic", "dependency"),
		usable: desc("headgate_recheck_topic_usable",
			"1 if the recheck topic can take copies, and 0 if a problem keeps every message from going early.", "recheck_topic"),
		unread: desc("headgate_recheck_unread_copies",
			"Records on the recheck topic while nothing reads it, and 0 while something does.", "recheck_topic"),
	}
}

func (m recheckMetrics) collect(gauge setGauge, counter setCounter, status watermark.Status) {
	if topic := status.RecheckTopic; topic != nil {
		gauge(m.usable, asValue(topic.Problem == ""), topic.Topic)
		gauge(m.unread, float64(topic.Unread), topic.Topic)
	}
	copies := status.Recheck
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
