// Package members is for tests of how a subscriber commits for its own group and where it
// starts: one topic and one group, with prompt commits or under the gate, on a network that fails.
package members

import (
	"crypto/tls"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// The names in every cluster.
const (
	Topic      = "payments"
	Group      = "detector" // Its commits are the ones under test.
	Dependency = "graph"
	ClientID   = "member"
)

// Cluster has the topic, and a record of what the group's members have done.
type Cluster struct {
	*faulty.Cluster
	*rig.Operator

	T          *testing.T
	Partitions int32
	Log        *rig.Log
	Journal    *gated.Journal
}

// New starts a cluster in plain text.
func New(t *testing.T, partitions int32, options ...kfake.Opt) *Cluster {
	return NewWith(t, partitions, nil, options)
}

// NewWith starts a cluster that its operator may have to log in to.
func NewWith(t *testing.T, partitions int32, serverTLS *tls.Config, options []kfake.Opt, login ...kgo.Opt) *Cluster {
	cluster := faulty.Start(t, serverTLS, append(options, kfake.SeedTopics(partitions, Topic))...)
	return &Cluster{cluster, rig.NewOperator(t, cluster.ListenAddrs(), login...), t, partitions, rig.NewLog(t), &gated.Journal{}}
}

// Produce adds n records to each partition.
func (r *Cluster) Produce(n int) { r.ProduceTo(Topic, n, nil) }

func (r *Cluster) ProduceTo(topic string, n int, value []byte) {
	r.T.Helper()
	var records []*kgo.Record
	for i := range int32(n) * r.Partitions {
		records = append(records, &kgo.Record{Topic: topic, Partition: i % r.Partitions, Value: value})
	}
	r.Write(r.T, records...)
}

// Commit sets the offset of a group with no members, on each partition.
func (r *Cluster) Commit(group string, offset int64) {
	r.T.Helper()
	r.CommitEach(r.T, group, Topic, r.Each(offset)...)
}

// Committed returns the group's offset on each partition, or -1.
func (r *Cluster) Committed(topic string) []int64 {
	offsets := slices.Repeat([]int64{-1}, int(r.Partitions))
	fetched, _ := r.Admin.FetchOffsets(r.T.Context(), Group) // It fails for a group that is yet to be made.
	for p, offset := range fetched[topic] {
		offsets[p] = offset.At
	}
	return offsets
}

func (r *Cluster) Each(offset int64) []int64 {
	return slices.Repeat([]int64{offset}, int(r.Partitions))
}

func (r *Cluster) AwaitCommitted(offset int64) {
	r.T.Helper()
	rig.Eventually(r.T, func(c *assert.CollectT) { assert.Equal(c, r.Each(offset), r.Committed(Topic)) })
}

// Config starts at the oldest offset. sarama's timer never commits.
func (r *Cluster) Config(tune ...func(*sarama.Config)) kafka.SubscriberConfig {
	config := rig.SubscriberConfig(r.ListenAddrs(), Group)
	c := config.OverwriteSaramaConfig
	c.ClientID, c.Consumer.Offsets.AutoCommit.Interval = ClientID, time.Hour
	for _, f := range tune {
		f(c)
	}
	return config
}

func FromNewest(c *sarama.Config) { c.Consumer.Offsets.Initial = sarama.OffsetNewest }

func Cooperative(c *sarama.Config) {
	c.Version = sarama.V2_8_0_0
	c.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
}

func (r *Cluster) Prompt(config kafka.SubscriberConfig, limit int) kafka.SubscriberConfig {
	config, err := promptcommit.Wrap(config, promptcommit.Config{MaxCommitsPerSecond: limit}, r.Log)
	require.NoError(r.T, err)
	return config
}

// Gate depends on the dependency, and has a tracker of its own.
func (r *Cluster) Gate() *headgate.Gate {
	tracker := rig.Tracker(r.T, watermark.Config{Brokers: r.ListenAddrs()}, nil)
	gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{Dependency}}, nil)
	require.NoError(r.T, err)
	return gate
}

// Sent returns the members' requests of one kind.
func (r *Cluster) Sent(key kmsg.Key) []faulty.Call {
	return slices.DeleteFunc(r.Calls(ClientID), func(call faulty.Call) bool { return call.Request.Key() != key.Int16() })
}

func (r *Cluster) Connections(key kmsg.Key) (from []string) {
	for _, call := range r.Sent(key) {
		from = append(from, call.From)
	}
	return slices.Compact(slices.Sorted(slices.Values(from)))
}

// RefuseCommits answers the members' commits with an error and applies none, until it is undone.
func (r *Cluster) RefuseCommits(code sarama.KError) (undo func()) {
	undone := make(chan struct{})
	r.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		commit := request.(*kmsg.OffsetCommitRequest)
		select {
		case <-undone:
			return nil, nil, false
		default:
			r.KeepControl()
			return ReplyTo(commit, code), nil, commit.Group == Group
		}
	})
	return func() { close(undone) }
}

func ReplyTo(commit *kmsg.OffsetCommitRequest, code sarama.KError) kmsg.Response {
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
