package headgateprom

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/watermark"
)

// CollectorOf scrapes a snapshot, since a real gate takes minutes to reach some of them.
func CollectorOf(status watermark.Status) prometheus.Collector {
	return prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) { newMetrics("aml").collect(ch, status) })
}

// The series are those of any hold, so an alert on long holds needs no change to cover these.
func TestAGatesOwnHoldsCountAsHoldsByItsOwnGroup(t *testing.T) {
	t.Parallel()
	status := watermark.Status{Time: time.Now()}
	for p, heldFor := range []time.Duration{200 * time.Second, time.Second} {
		status.OwnHolds = append(status.OwnHolds, watermark.OwnHold{
			Topic: "payments", Partition: int32(p), State: watermark.StateAwaitingOwnCommit,
			Held: watermark.HeldMessage{Offset: -1, Since: status.Time.Add(-heldFor), ConsumerGroup: "detector"},
		})
	}
	assert.NoError(t, testutil.CollectAndCompare(CollectorOf(status), strings.NewReader(`
# HELP headgate_held_partitions Partitions on which the stage holds a message.
# TYPE headgate_held_partitions gauge
headgate_held_partitions{dependency="",gate="aml",group="detector",stage_topic="payments",topic="payments"} 2
# HELP headgate_longest_hold_seconds Age of the longest current hold by the stage in the state, or 0 if there is none.
# TYPE headgate_longest_hold_seconds gauge
headgate_longest_hold_seconds{dependency="",gate="aml",group="detector",stage_topic="payments",state="awaiting_own_commit",topic="payments"} 200
# HELP headgate_partitions Partitions on which the stage is in the state, held or not.
# TYPE headgate_partitions gauge
headgate_partitions{dependency="",gate="aml",group="detector",stage_topic="payments",state="awaiting_own_commit",topic="payments"} 2
`), "headgate_held_partitions", "headgate_longest_hold_seconds", "headgate_partitions"))
}

func TestNamesThatTheGateDoesNotCheckCannotFailAScrape(t *testing.T) {
	t.Parallel()
	status := watermark.Status{ClusterID: "a\xff"}
	for _, group := range []string{"b\xff", "b\xfe"} {
		status.OwnHolds = append(status.OwnHolds, watermark.OwnHold{Topic: "payments", Held: watermark.HeldMessage{ConsumerGroup: group}})
	}
	assert.Equal(t, 1, testutil.CollectAndCount(CollectorOf(status), "headgate_cluster_info"))
	assert.Equal(t, 1, testutil.CollectAndCount(CollectorOf(status), "headgate_held_partitions"))
}
