package headgateprom

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// lossMetrics are about what retention takes, and how near the gate is to that.
type lossMetrics struct{ age, lost *prometheus.Desc }

func newLossMetrics(desc describe) lossMetrics {
	return lossMetrics{
		age: desc("headgate_message_age_seconds",
			"Age of the oldest message at the gate, by its timestamp. Absent while there is none.", "topic", "partition"),
		lost: desc("headgate_lost_offsets_total",
			"Offsets that retention deleted before the gate's own group had handled them. The kind is messages or copies.", "topic", "consumer_group", "kind"),
	}
}

func (m lossMetrics) collect(gauge setGauge, counter setCounter, status watermark.Status) {
	for _, p := range status.Partitions {
		if p.Age > 0 {
			gauge(m.age, p.Age.Seconds(), p.Topic, strconv.Itoa(int(p.Partition)))
		}
	}
	lost := map[[3]string]uint64{}
	add := func(kind string, all []watermark.Lost) {
		for _, l := range all {
			lost[[3]string{l.Topic, asLabel(l.ConsumerGroup), kind}] += l.Offsets
		}
	}
	if add("messages", status.Lost); status.Recheck != nil {
		add("copies", status.Recheck.Lost)
	}
	for labels, offsets := range lost {
		counter(m.lost, offsets, labels[:]...)
	}
}
