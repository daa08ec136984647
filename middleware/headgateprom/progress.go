package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// progressMetrics say whether messages get through.
//
// An instance knows a hold's age only since its own start or rebalance. The held offset is the same
// on whichever instance holds the message, so Prometheus can tell from it how long one has waited.
type progressMetrics struct{ releases, heldOffset *prometheus.Desc }

// nothingHeld is a value, and not a missing series, because an alert must tell a
// partition that flows again from one whose instance is down or has yet to get a message.
const nothingHeld = -1

func newProgressMetrics(add describe) progressMetrics {
	return progressMetrics{
		releases: add("headgate_releases_total",
			"Deliveries that the gate has let go, early or not.", "topic"),
		heldOffset: add("headgate_held_offset",
			"Offset of the message that the group holds, or -1 if it holds none. Absent unless this instance has had a message of the partition.",
			"topic", "partition", "group"),
	}
}

func (m progressMetrics) collect(out scrape, status watermark.Status) {
	for _, r := range status.Releases {
		out.counter(m.releases, r.Deliveries, r.Topic)
	}
	for at, offset := range heldOffsetsOf(status) {
		out.gauge(m.heldOffset, float64(offset), at.topic, partitionLabel(at.partition), at.group)
	}
}

type topicPartition struct {
	topic     string
	partition int32
}

// A holder is a group that may hold a partition. For the gate's own holds it is the service's group.
type holder struct {
	topicPartition

	group string
}

// heldOffsets has the greatest offset that each holder holds.
type heldOffsets map[holder]int64

func heldOffsetsOf(status watermark.Status) heldOffsets {
	offsets := heldOffsets{}
	consumed := map[topicPartition]bool{}
	for _, b := range status.Backlogs {
		at := topicPartition{b.Topic, b.Partition}
		consumed[at] = true
		offsets.add(holder{at, asLabel(b.ConsumerGroup)}, nothingHeld)
	}
	for _, h := range status.OwnHolds {
		if h.Held.Offset >= 0 {
			offsets.add(holder{topicPartition{h.Topic, h.Partition}, asLabel(h.Held.ConsumerGroup)}, h.Held.Offset)
		}
	}
	for _, p := range status.Partitions {
		at := topicPartition{p.Topic, p.Partition}
		if consumed[at] {
			offsets.addStandings(at, p.Dependencies)
		}
	}
	return offsets
}

func (o heldOffsets) addStandings(at topicPartition, standings []watermark.Standing) {
	for _, s := range standings {
		if s.State == watermark.StateAwaitingReading {
			continue // Every partition's first message waits for that, so it shows neither a hold nor its end.
		}
		for _, group := range s.Dependency.Groups() {
			o.add(holder{at, group}, nothingHeld)
		}
		if s.Holding {
			o.add(holder{at, s.Stage.Group}, s.Held.Offset)
		}
	}
}

func (o heldOffsets) add(h holder, offset int64) {
	if other, ok := o[h]; !ok || offset > other {
		o[h] = offset
	}
}
