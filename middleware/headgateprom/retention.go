package headgateprom

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/watermark"
)

// retentionMetrics have series for a topic only while the status has a Retention for it. The topic may be the recheck topic.
type retentionMetrics struct{ left, period, setting, unknown *prometheus.Desc }

func newRetentionMetrics(add describe) retentionMetrics {
	return retentionMetrics{
		left: add("headgate_retention_left_seconds",
			"Time until retention may delete the oldest message at the gate, or +Inf if it has no limit. If size_limited, that may be sooner.",
			"topic", "size_limited"),
		period: add("headgate_retention_period_seconds",
			"The retention of a topic that has an old message at the gate. Absent if time deletes nothing.", "topic"),
		setting: add("headgate_retention_setting_info",
			"Always 1. The label is the topic's setting that gave the period: retention.ms or delete.retention.ms.", "topic", "setting"),
		unknown: add("headgate_retention_unknown",
			"1 if the settings of a topic that has an old message at the gate can't be read, and 0 if they can.", "topic"),
	}
}

func (m retentionMetrics) collect(out scrape, status watermark.Status) {
	for topic, r := range leastRetention(status) {
		out.gauge(m.unknown, oneIf(r.Unknown != ""), topic)
		sizeLimited := strconv.FormatBool(r.SizeLimited)
		switch {
		case r.Period > 0:
			out.gauge(m.left, r.Left.Seconds(), topic, sizeLimited)
			out.gauge(m.period, r.Period.Seconds(), topic)
			out.gauge(m.setting, 1, topic, r.Setting)
		case r.Unknown == "":
			out.gauge(m.left, math.Inf(1), topic, sizeLimited)
		}
	}
}

// leastRetention returns, for each topic, the retention of the partition that has the least time left.
func leastRetention(status watermark.Status) map[string]*watermark.Retention {
	partitions := status.Partitions
	if status.Recheck != nil {
		partitions = slices.Concat(partitions, status.Recheck.Partitions)
	}
	least := map[string]*watermark.Retention{}
	for _, p := range partitions {
		if p.Retention == nil {
			continue
		}
		topic := cmp.Or(p.Retention.Topic, p.Topic)
		if least[topic] == nil || p.Retention.Left < least[topic].Left {
			least[topic] = p.Retention
		}
	}
	return least
}
