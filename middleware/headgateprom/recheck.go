package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// recheckMetrics are about the copies of early messages. They have names of their own, since
// copies are meant to wait out an outage, which an alert on long holds must not report.
type recheckMetrics struct{ heldPartitions, longestHold, skipped, usable, unread *prometheus.Desc }

func newRecheckMetrics(add describe) recheckMetrics {
	return recheckMetrics{
		heldPartitions: add("headgate_recheck_held_partitions",
			"Partitions of the originals' topic from which the stage holds a copy.", "topic", "dependency", "group", "stage_topic"),
		longestHold: add("headgate_recheck_longest_hold_seconds",
			"Age of the longest current hold of a copy by the stage in the state, or 0 if there is none. A stall counts through restarts.",
			"topic", "dependency", "group", "stage_topic", "state"),
		skipped: add("headgate_recheck_skipped_total",
			"Copies that could not be checked in full, since the dependency skipped their originals.", "topic", "dependency"),
		usable: add("headgate_recheck_topic_usable",
			"1 if the recheck topic can take copies, and 0 if a problem keeps every message from going early.", "recheck_topic"),
		unread: add("headgate_recheck_unread_copies",
			"Records on the recheck topic while nothing reads it, and 0 while something does.", "recheck_topic"),
	}
}

func (m recheckMetrics) collect(out scrape, status watermark.Status) {
	if topic := status.RecheckTopic; topic != nil {
		out.gauge(m.usable, oneIf(topic.Problem == ""), topic.Topic)
		out.gauge(m.unread, float64(topic.Unread), topic.Topic)
	}
	copies := status.Recheck
	if copies == nil {
		return
	}
	for key, d := range summarize(*copies) {
		out.counter(m.skipped, d.early[watermark.EarlySkipped], key.topic, key.name)
		for stage, s := range d.stages {
			out.gauge(m.heldPartitions, float64(s.held), key.topic, key.name, stage.Group, stage.Topic)
			for state := range s.partitions {
				out.gauge(m.longestHold, s.longestWait(state).Seconds(), key.topic, key.name, stage.Group, stage.Topic, string(state))
			}
		}
	}
}
