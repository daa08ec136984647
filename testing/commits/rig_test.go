// Package commits_test shows how a subscriber commits for its own group and where
// it starts, with prompt commits and under the gate, on a network that fails.
package commits_test

import (
	"crypto/tls"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/watermark"
)

const (
	topic      = "payments"
	group      = "detector" // Its commits are the ones under test.
	dependency = "graph"
	clientID   = "member"

	patience, tick = 25 * time.Second, 10 * time.Millisecond
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "24")
	// sarama's metrics start one goroutine for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

// rig is a cluster with one topic.
type rig struct {
	*faulty.Cluster

	t          *testing.T
	partitions int32
	client     *kgo.Client
	log        *watermill.CaptureLoggerAdapter
	journal    *journal
}

func newRig(t *testing.T, partitions int32, options ...kfake.Opt) *rig {
	return newRigWith(t, partitions, nil, options)
}

func newRigWith(t *testing.T, partitions int32, serverTLS *tls.Config, options []kfake.Opt, login ...kgo.Opt) *rig {
	cluster := faulty.Start(t, serverTLS, append(options, kfake.SeedTopics(partitions, topic))...)
	client, err := kgo.NewClient(append(login, kgo.SeedBrokers(cluster.ListenAddrs()...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return &rig{Cluster: cluster, t: t, partitions: partitions, client: client, log: watermill.NewCaptureLogger(), journal: newJournal()}
}

// produce adds n records to each partition.
func (r *rig) produce(n int) { r.produceTo(topic, n, nil) }

func (r *rig) produceTo(topic string, n int, value []byte) {
	r.t.Helper()
	var records []*kgo.Record
	for i := range int32(n) * r.partitions {
		records = append(records, &kgo.Record{Topic: topic, Partition: i % r.partitions, Value: value})
	}
	require.NoError(r.t, r.client.ProduceSync(r.t.Context(), records...).FirstErr())
}

// commit sets the offset of a group with no members, on each partition.
func (r *rig) commit(group string, offset int64) {
	r.t.Helper()
	var offsets kadm.Offsets
	for p := range r.partitions {
		offsets.AddOffset(topic, p, offset, -1)
	}
	require.NoError(r.t, kadm.NewClient(r.client).CommitAllOffsets(r.t.Context(), group, offsets))
}

// committed returns the group's offset on each partition, or -1.
func (r *rig) committed(topic string) []int64 {
	offsets := slices.Repeat([]int64{-1}, int(r.partitions))
	fetched, _ := kadm.NewClient(r.client).FetchOffsets(r.t.Context(), group) // It fails for a group that is yet to be made.
	for p, offset := range fetched[topic] {
		offsets[p] = offset.At
	}
	return offsets
}

func (r *rig) each(offset int64) []int64 { return slices.Repeat([]int64{offset}, int(r.partitions)) }

func (r *rig) untilCommitted(offset int64) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) { assert.Equal(c, r.each(offset), r.committed(topic)) }, patience, tick)
}

func (r *rig) until(what string, condition func() bool) {
	r.t.Helper()
	if !assert.Eventually(r.t, condition, patience, tick, "gave up waiting until "+what) {
		r.log.PrintCaptured(r.t)
		r.t.FailNow()
	}
}

// config starts at the oldest offset. sarama's timer never commits.
func (r *rig) config(tune ...func(*sarama.Config)) kafka.SubscriberConfig {
	c := kafka.DefaultSaramaSubscriberConfig()
	c.ClientID, c.Consumer.Offsets.Initial, c.Consumer.Offsets.AutoCommit.Interval = clientID, sarama.OffsetOldest, time.Hour
	c.Consumer.Group.Heartbeat.Interval, c.Consumer.Group.Rebalance.Retry.Backoff = 200*time.Millisecond, 100*time.Millisecond
	c.Consumer.MaxWaitTime = 100 * time.Millisecond
	for _, f := range tune {
		f(c)
	}
	return kafka.SubscriberConfig{Brokers: r.ListenAddrs(), ConsumerGroup: group, Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: c}
}

func fromNewest(c *sarama.Config) { c.Consumer.Offsets.Initial = sarama.OffsetNewest }

func cooperative(c *sarama.Config) {
	c.Version = sarama.V2_8_0_0
	c.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
}

// rareHeartbeats keeps a session alive through a fault that only commits are to notice.
func rareHeartbeats(c *sarama.Config) {
	c.Consumer.Group.Heartbeat.Interval, c.Consumer.Group.Session.Timeout = time.Minute, 3*time.Minute
}

func (r *rig) prompt(config kafka.SubscriberConfig, limit int) kafka.SubscriberConfig {
	config, err := promptcommit.Wrap(config, promptcommit.Config{MaxCommitsPerSecond: limit}, r.log)
	require.NoError(r.t, err)
	return config
}

// gate depends on the dependency, and has a tracker of its own.
func (r *rig) gate() *headgate.Gate {
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: r.ListenAddrs()}, nil)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, tracker.Close()) })
	gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{dependency}}, nil)
	require.NoError(r.t, err)
	return gate
}

// calls returns the members' requests of one kind.
func (r *rig) calls(key kmsg.Key) []faulty.Call {
	return slices.DeleteFunc(r.Calls(clientID), func(call faulty.Call) bool { return call.Request.Key() != key.Int16() })
}

func (r *rig) connections(key kmsg.Key) (from []string) {
	for _, call := range r.calls(key) {
		from = append(from, call.From)
	}
	return slices.Compact(slices.Sorted(slices.Values(from)))
}

// refuseCommits answers the members' commits with an error and applies none, until it is undone.
func (r *rig) refuseCommits(code sarama.KError) (undo func()) {
	undone := make(chan struct{})
	r.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		commit := request.(*kmsg.OffsetCommitRequest)
		select {
		case <-undone:
			return nil, nil, false
		default:
			r.KeepControl()
			return replyTo(commit, code), nil, commit.Group == group
		}
	})
	return func() { close(undone) }
}

func replyTo(commit *kmsg.OffsetCommitRequest, code sarama.KError) kmsg.Response {
	reply := commit.ResponseKind().(*kmsg.OffsetCommitResponse)
	for _, t := range commit.Topics {
		replied := kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			replied.Partitions = append(replied.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: int16(code)})
		}
		reply.Topics = append(reply.Topics, replied)
	}
	return reply
}

// errorsLogged returns the error lines that start with this text.
func (r *rig) errorsLogged(text string) []watermill.CapturedMessage {
	return slices.DeleteFunc(r.log.Captured()[watermill.ErrorLogLevel], func(line watermill.CapturedMessage) bool { return !strings.HasPrefix(line.Msg, text) })
}

func (r *rig) untilErrorLogged(text string) watermill.CapturedMessage {
	r.t.Helper()
	r.until("the log says: "+text, func() bool { return len(r.errorsLogged(text)) > 0 })
	return r.errorsLogged(text)[0]
}
