package headgateprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// trackerMetrics are about the gate's tracker, so gates that share one have the same values.
type trackerMetrics struct{ readings, readingErrors, cluster *prometheus.Desc }

func newTrackerMetrics(add describe) trackerMetrics {
	return trackerMetrics{
		readings: add("headgate_readings_total",
			"Readings of the group by the gate's tracker, failed ones included.", "group"),
		readingErrors: add("headgate_reading_errors_total",
			"Readings of the group that failed, in whole or for a partition.", "group"),
		cluster: add("headgate_cluster_info",
			"Always 1. The label is the ID of the Kafka cluster that the gate reads. Absent if that gives none.", "cluster_id"),
	}
}

func (m trackerMetrics) collect(out scrape, status watermark.Status) {
	for _, g := range status.Groups {
		out.counter(m.readings, g.Readings, g.Group)
		out.counter(m.readingErrors, g.Errors, g.Group)
	}
	if status.ClusterID != "" {
		out.gauge(m.cluster, 1, asLabel(status.ClusterID))
	}
}
