package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// waiverMetrics are about the fleet's waivers. A problem's text is no label, since it may change at each reading.
type waiverMetrics struct{ end, usable, voided *prometheus.Desc }

func newWaiverMetrics(add describe) waiverMetrics {
	return waiverMetrics{
		end: add("headgate_fleet_waiver_end_timestamp_seconds",
			"When the fleet's waiver of the group ends, in Unix time. Absent unless one is in force.", "group", "author", "reason"),
		usable: add("headgate_waiver_topic_usable",
			"1 if the waiver topic has been read to its end, and 0 if a problem keeps its waivers from being in force.", "waiver_topic"),
		voided: add("headgate_waivers_voided_timestamp_seconds",
			"When a refused record or a recreation of the topic ended every earlier waiver, in Unix time. Absent after 24 hours.", "waiver_topic"),
	}
}

func (m waiverMetrics) collect(out scrape, status watermark.Status) {
	for _, w := range status.Waivers {
		out.gauge(m.end, float64(w.Until.Unix()), w.Group, asLabel(w.Author), asLabel(w.Reason))
	}
	if topic := status.WaiverTopic; topic != nil {
		out.gauge(m.usable, oneIf(topic.Problem == ""), topic.Topic)
		if topic.Voided != "" {
			out.gauge(m.voided, float64(topic.VoidedAt.Unix()), topic.Topic)
		}
	}
}
