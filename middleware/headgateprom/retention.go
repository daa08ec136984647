package headgateprom

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// retentionMetrics have series for a topic only while the status has a Retention for it. The recheck topic is one of them.
type retentionMetrics struct{ left, period, unknown *prometheus.Desc }

func newRetentionMetrics(desc describe) retentionMetrics {
	return retentionMetrics{
		left: desc("headgate_retention_left_seconds",
			"Time until retention.ms may delete the oldest message at the gate, or +Inf if it has no limit. If size_limited, that may be sooner.",
			"topic", "size_limited"),
		period: desc("headgate_retention_period_seconds",
			"The retention.ms of a topic that has an old message at the gate. Absent if time deletes nothing.", "topic"),
		unknown: desc("headgate_retention_unknown",
			"1 if the settings of a topic that has an old message at the gate can't be read, and 0 if they can.", "topic"),
	}
}

func (m retentionMetrics) collect(gauge setGauge, status watermark.Status) {
	partitions := status.Partitions
	if status.Recheck != nil {
		partitions = slices.Concat(partitions, status.Recheck.Partitions)
	}
	oldest := map[string]*watermark.Retention{}
	for _, p := range partitions {
		if r := p.Retention; r != nil {
			if topic := cmp.Or(r.Topic, p.Topic); oldest[topic] == nil || r.Left < oldest[topic].Left {
				oldest[topic] = r
			}
		}
	}
	for topic, r := range oldest {
		gauge(m.unknown, asValue(r.Unknown != ""), topic)
		switch sizeLimited := strconv.FormatBool(r.SizeLimited); {
		case r.Period > 0:
			gauge(m.left, r.Left.Seconds(), topic, sizeLimited)
			gauge(m.period, r.Period.Seconds(), topic)
		case r.Unknown == "":
			gauge(m.left, math.Inf(1), topic, sizeLimited)
		}
	}
}
