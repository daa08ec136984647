package headgate_test

import (
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// rigPatience suits a loaded machine, and is well below sarama's rebalance
// timeout of 60 s, after which Kafka would evict a member that is in the way.
const rigPatience = 40 * time.Second

// gateForm says which of the gate's two forms a service uses.
type gateForm struct {
	name                   string
	middleware, subscriber bool
}

var (
	asMiddleware = gateForm{name: "middleware", middleware: true}
	asSubscriber = gateForm{name: "subscriber", subscriber: true}
	asBoth       = gateForm{name: "both", middleware: true, subscriber: true}
)

// inForms runs a test in each form, in parallel.
func inForms(t *testing.T, test func(*testing.T, gateForm), forms ...gateForm) {
	t.Parallel()
	for _, form := range forms {
		t.Run(form.name, func(t *testing.T) {
			t.Parallel()
			test(t, form)
		})
	}
}

func inEitherForm(t *testing.T, test func(*testing.T, gateForm)) {
	inForms(t, test, asMiddleware, asSubscriber)
}

func inEveryForm(t *testing.T, test func(*testing.T, gateForm)) {
	inForms(t, test, asMiddleware, asSubscriber, asBoth)
}

// rig is a cluster with a topic, a tracker, and names for three groups.
type rig struct {
	*headgatetest.Cluster

	t       *testing.T
	tracker *watermark.Tracker
	log     *watermill.CaptureLoggerAdapter // Of the tracker and the gates.
	topic   string

	graph, aggregates string // Dependencies, for which the test commits.
	detector          string // The gated group.
}

// newRig makes a topic with a partition for each count of records.
func newRig(t *testing.T, records ...int) *rig {
	t.Helper()
	c := headgatetest.New(t)
	r := &rig{
		Cluster: c, t: t, log: watermill.NewCaptureLogger(), topic: c.Topic(t, len(records)),
		graph: c.Group(t, "graph"), aggregates: c.Group(t, "aggregates"), detector: c.Group(t, "detector"),
	}
	for p, n := range records {
		r.Produce(t, r.topic, int32(p), n)
	}
	var err error
	r.tracker, err = watermark.NewTracker(watermark.Config{Brokers: c.Brokers()}, r.log)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.tracker.Close()) })
	return r
}

// gate depends on graph, unless the config names dependencies.
func (r *rig) gate(config headgate.Config) *headgate.Gate {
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
func (r *rig) commit(group string, offsets ...int64) {
	r.t.Helper()
	for p, offset := range offsets {
		r.Commit(r.t, group, r.topic, int32(p), offset)
	}
}

func (r *rig) client() *kgo.Client {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(r.Brokers()...), kgo.DefaultProduceTopic(r.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	)
	require.NoError(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// write produces records whose timestamp or content matters.
func (r *rig) write(records ...*kgo.Record) {
	r.t.Helper()
	require.NoError(r.t, r.client().ProduceSync(r.t.Context(), records...).FirstErr())
}

// subscriberConfig starts at the oldest offset, and has short timers.
func (r *rig) subscriberConfig(group string) kafka.SubscriberConfig {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 100 * time.Millisecond
	config.Consumer.Group.Heartbeat.Interval = 200 * time.Millisecond
	config.Consumer.Group.Rebalance.Retry.Backoff = 100 * time.Millisecond
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	return kafka.SubscriberConfig{
		Brokers: r.Brokers(), ConsumerGroup: group, Unmarshaler: kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: config, NackResendSleep: kafka.NoSleep,
	}
}

// until waits for a condition, on the test's own goroutine.
func (r *rig) until(what string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(rigPatience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.log.PrintCaptured(r.t)
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) untilCommitted(group string, partition int32, offset int64) {
	r.t.Helper()
	r.until("the group has committed", func() bool { return r.Committed(r.t, group, r.topic, partition) >= offset })
	require.Equal(r.t, offset, r.Committed(r.t, group, r.topic, partition))
}

// untilMembers waits for Kafka to know so many members of the gated group, whether or not their rebalance is over.
func (r *rig) untilMembers(n int) {
	r.t.Helper()
	admin, err := sarama.NewClusterAdmin(r.Brokers(), sarama.NewConfig())
	require.NoError(r.t, err)
	defer func() { assert.NoError(r.t, admin.Close()) }()
	r.until("the group has so many members", func() bool {
		groups, err := admin.DescribeConsumerGroups([]string{r.detector})
		return err == nil && len(groups[0].Members) == n
	})
}

// untilWatermark waits for the tracker to read a commit on partition 0.
func (r *rig) untilWatermark(gate *headgate.Gate, offset int64) {
	r.t.Helper()
	r.until("the tracker has read the commit", func() bool { return gate.Status().Partitions[0].Watermark == offset })
}

// logged returns the lines with this level and text.
func (r *rig) logged(level watermill.LogLevel, text string) []watermill.CapturedMessage {
	return slices.DeleteFunc(r.log.Captured()[level], func(line watermill.CapturedMessage) bool { return line.Msg != text })
}

func (r *rig) untilLogged(level watermill.LogLevel, text string) watermill.CapturedMessage {
	r.t.Helper()
	r.until("the log says: "+text, func() bool { return len(r.logged(level, text)) > 0 })
	return r.logged(level, text)[0]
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

// offsetRange returns the offsets from first up to, but not with, end.
func offsetRange(first, end int64) []int64 {
	var offsets []int64
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}
