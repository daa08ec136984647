package headgate_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// With this many partitions a short backlog pauses one, and then no fetch of it can fail.
func TestAPausedPartitionOfAReplacedTopicIsDropped(t *testing.T) {
	rig.FastForwardInForms(t, dropsAPausedPartition)
}

func dropsAPausedPartition(t *testing.T, form rig.Form) {
	const partitions, oldSize = 64, 1000
	r := newFixture(t, make([]int, partitions)...)
	records := make([]*kgo.Record, 1500)
	for i := range records {
		records[i] = &kgo.Record{Value: make([]byte, oldSize)}
	}
	r.write(records...)
	r.commit(r.graph, 5)
	var old, fresh atomic.Int64
	s := r.start(gatedService{form: form, handler: func(msg *message.Message) error {
		if len(msg.Payload) == oldSize {
			old.Add(1)
		} else {
			fresh.Add(1)
		}
		return nil
	}})
	r.untilHeld(s.gate, s.Journal, 0, 5)
	rig.Until(t, "the handled messages are committed", func() bool { return r.Committed(t, r.detector, r.topic, 0) == 5 })

	r.replaceTopic(partitions)
	time.Sleep(2 * time.Second) // The dependency is stopped, and the tracker has this long to notice.

	r.Produce(t, r.topic, 0, 20)
	r.commit(r.graph, 20)
	rig.Until(t, "the new topic is handled", func() bool { return fresh.Load() == 20 || old.Load() > 5 })
	require.EqualValues(t, 5, old.Load())
}

func TestWithNoGroupAReplacedTopicNeedsARestart(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 10)
		r.commit(r.graph, 5)
		s := r.start(gatedService{form: rig.AsMiddleware, config: r.subscriberConfig("")})
		s.holds(5)

		r.replaceTopic(1)
		r.untilHeldAs(s, watermark.StateTopicReplaced, 5)
		r.Produce(t, r.topic, 0, 20)
		r.commit(r.graph, 20)
		rig.Until(t, "the log says to restart", func() bool {
			return slices.ContainsFunc(r.log.Lines(watermill.ErrorLogLevel, "Holding messages"), func(line watermill.CapturedMessage) bool {
				return strings.Contains(fmt.Sprint(line.Err, line.Fields), "restart")
			})
		})
		assert.Contains(t, r.untilHeldAs(s, watermark.StateTopicReplaced, 5).Detail, "restart")

		s.stop()
		r.start(gatedService{form: rig.AsMiddleware, gate: s.gate}).finishes(20)
	})
}

func (r *fixture) replaceTopic(partitions int32) {
	r.t.Helper()
	admin, err := sarama.NewClusterAdmin(r.Brokers(), rig.Sarama(sarama.NewConfig()))
	require.NoError(r.t, err)
	defer func() { require.NoError(r.t, admin.Close()) }()
	require.NoError(r.t, admin.DeleteTopic(r.topic))
	// A consumer may create it first, with one partition, which serves as well.
	_ = admin.CreateTopic(r.topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1}, false)
}
