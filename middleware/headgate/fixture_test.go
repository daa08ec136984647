package headgate_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// fixture is a cluster with a topic, a tracker, and names for three groups.
type fixture struct {
	*rig.Kafka

	t       *testing.T
	tracker *watermark.Tracker
	log     *rig.Log // Of the tracker and the gates.
	topic   string

	graph, aggregates string // Dependencies, for which the test commits.
	detector          string // The gated group.
}

// newFixture makes a topic with a partition for each count of records.
func newFixture(t *testing.T, records ...int) *fixture {
	t.Helper()
	k, log := rig.New(t), rig.NewLog(t)
	r := &fixture{
		Kafka: k, t: t, log: log, topic: k.TopicWith(t, records...), tracker: rig.Tracker(t, watermark.Config{Brokers: k.Brokers()}, log),
		graph: k.Group(t, "graph"), aggregates: k.Group(t, "aggregates"), detector: k.Group(t, "detector"),
	}
	return r
}

// gate depends on graph, unless the config names dependencies.
func (r *fixture) gate(config headgate.Config) *headgate.Gate {
	r.t.Helper()
	config.Tracker = r.tracker
	if config.Groups == nil && config.Dependencies == nil {
		config.Groups = []string{r.graph}
	}
	gate, err := headgate.New(config, r.log)
	require.NoError(r.t, err)
	return gate
}

// commit sets a group's offsets, from partition 0 up.
func (r *fixture) commit(group string, offsets ...int64) {
	r.t.Helper()
	r.CommitEach(r.t, group, r.topic, offsets...)
}

// write produces records whose timestamp or content matters, by default to the topic.
func (r *fixture) write(records ...*kgo.Record) {
	r.t.Helper()
	for _, record := range records {
		record.Topic = cmp.Or(record.Topic, r.topic)
	}
	r.Write(r.t, records...)
}

// subscriberConfig resends at once after a Nack.
func (r *fixture) subscriberConfig(group string) kafka.SubscriberConfig {
	config := rig.SubscriberConfig(r.Brokers(), group)
	config.NackResendSleep = kafka.NoSleep
	return config
}

// untilWatermark waits for the tracker to read a commit on partition 0.
func (r *fixture) untilWatermark(gate *headgate.Gate, offset int64) {
	r.t.Helper()
	rig.Until(r.t, "the tracker has read the commit", func() bool { return gate.Status().Partitions[0].Watermark == offset })
}

// heldOffsets returns the offset held on each partition, leaving out a message
// that only waits for a reading: that one may yet go with no further commit.
func heldOffsets(gate *headgate.Gate) map[int32]int64 {
	held := map[int32]int64{}
	for _, p := range gate.Status().Partitions {
		if slices.ContainsFunc(p.Dependencies, func(s watermark.Standing) bool {
			return s.Holding && s.State != watermark.StateAwaitingReading && s.State != watermark.StateUnreachable
		}) {
			held[p.Partition] = p.Held[0].Offset
		}
	}
	return held
}
