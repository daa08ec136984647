package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// backlogMetrics are by partition, since two instances may report one during a rebalance.
// A query over all instances then takes the owner's figure, which is the least.
type backlogMetrics struct{ releasable, held *prometheus.Desc }

func newBacklogMetrics(add describe) backlogMetrics {
	labels := []string{"topic", "partition", "consumer_group", "handler"}
	return backlogMetrics{
		releasable: add("headgate_backlog_releasable_offsets",
			"Offsets from the subscription's position to the watermark, which could be handled now. Take the least over instances.", labels...),
		held: add("headgate_backlog_held_offsets",
			"Offsets that the subscription has yet to handle, from the watermark to the partition's end. Take the least over instances.", labels...),
	}
}

func (m backlogMetrics) collect(out scrape, status watermark.Status) {
	// One process may have two subscriptions with the same labels, which would fail the scrape.
	least := map[[4]string]watermark.Backlog{}
	for _, b := range status.Backlogs {
		labels := [4]string{b.Topic, partitionLabel(b.Partition), asLabel(b.ConsumerGroup), asLabel(b.Handler)}
		if other, ok := least[labels]; ok {
			b.Releasable = min(b.Releasable, other.Releasable)
			b.Held = min(b.Held, other.Held)
		}
		least[labels] = b
	}
	for labels, b := range least {
		out.gauge(m.releasable, float64(b.Releasable), labels[:]...)
		out.gauge(m.held, float64(b.Held), labels[:]...)
	}
}
