package headgateprom

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// backlogMetrics are by partition, since the middleware isn't told when it loses one.
// Only a query over all instances can tell the owner's figure, which is the least.
type backlogMetrics struct{ releasable, held *prometheus.Desc }

func newBacklogMetrics(desc describe) backlogMetrics {
	labels := []string{"topic", "partition", "consumer_group", "handler"}
	return backlogMetrics{
		releasable: desc("headgate_backlog_releasable_offsets",
			"Offsets from the subscription's position to the watermark, which could be handled now. Take the least over instances.", labels...),
		held: desc("headgate_backlog_held_offsets",
			"Offsets that the subscription has yet to handle, from the watermark to the partition's end. Take the least over instances.", labels...),
	}
}

func (m backlogMetrics) collect(gauge setGauge, backlogs []watermark.Backlog) {
	// One process may have two subscriptions with the same labels, which would fail the scrape.
	least := map[[4]string]watermark.Backlog{}
	for _, b := range backlogs {
		labels := [4]string{b.Topic, strconv.Itoa(int(b.Partition)), asLabel(b.ConsumerGroup), asLabel(b.Handler)}
		if other, ok := least[labels]; ok {
			b.Releasable, b.Held = min(b.Releasable, other.Releasable), min(b.Held, other.Held)
		}
		least[labels] = b
	}
	for labels, b := range least {
		gauge(m.releasable, float64(b.Releasable), labels[:]...)
		gauge(m.held, float64(b.Held), labels[:]...)
	}
}
