package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// lossMetrics say what retention has taken from the service, and how old its messages are.
type lossMetrics struct{ age, lost *prometheus.Desc }

func newLossMetrics(add describe) lossMetrics {
	return lossMetrics{
		age: add("headgate_message_age_seconds",
			"Age of the oldest message at the gate, by its timestamp. Absent while there is none.", "topic", "partition"),
		lost: add("headgate_lost_offsets_total",
			"Offsets that retention deleted before the gate's own group had handled them. The kind is messages or copies.", "topic", "consumer_group", "kind"),
	}
}

func (m lossMetrics) collect(out scrape, status watermark.Status) {
	for _, p := range status.Partitions {
		if p.Age > 0 {
			out.gauge(m.age, p.Age.Seconds(), p.Topic, partitionLabel(p.Partition))
		}
	}
	m.collectLost(out, "messages", status.Lost)
	if status.Recheck != nil {
		m.collectLost(out, "copies", status.Recheck.Lost)
	}
}

func (m lossMetrics) collectLost(out scrape, kind string, losses []watermark.Lost) {
	// Two groups' names may give the same label.
	offsets := map[watermark.Stage]uint64{}
	for _, lost := range losses {
		offsets[watermark.Stage{Topic: lost.Topic, Group: asLabel(lost.ConsumerGroup)}] += lost.Offsets
	}
	for reader, sum := range offsets {
		out.counter(m.lost, sum, reader.Topic, reader.Group, kind)
	}
}
