package commit_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
)

// inEachMembership runs a test for each kind of member. Each call of config is for one more.
func inEachMembership(t *testing.T, test func(r *members.Cluster, config func() kafka.SubscriberConfig)) {
	t.Parallel()
	for name, tune := range map[string]func(c *sarama.Config, member int){
		"eager":       func(*sarama.Config, int) {},
		"cooperative": func(c *sarama.Config, _ int) { members.Cooperative(c) },
		"static": func(c *sarama.Config, member int) {
			c.Version = sarama.V2_8_0_0
			c.Consumer.Group.InstanceId = strconv.Itoa(member)
			c.Consumer.Group.Session.Timeout = 6 * time.Second
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := members.New(t, 4)
			joined := 0
			test(r, func() kafka.SubscriberConfig {
				joined++
				return r.Config(func(c *sarama.Config) { tune(c, joined) })
			})
			for _, call := range r.Sent(kmsg.OffsetCommit) {
				assert.Equal(t, name == "static", call.Request.(*kmsg.OffsetCommitRequest).InstanceID != nil)
			}
		})
	}
}

// watchCommits fails the test for a commit past what was handled, or an accepted one that falls.
func watchCommits(r *members.Cluster) {
	accepted := &gated.Journal{}
	faulty.OnReply(r.Cluster, func(call faulty.Call, reply *kmsg.OffsetCommitResponse) error {
		if call.ClientID != members.ClientID {
			return nil
		}
		for _, p := range call.Request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions {
			assert.True(r.T, p.Offset == 0 || slices.Contains(r.Journal.Offsets(p.Partition), p.Offset-1), "%d is past what was handled", p.Offset)
			if reply.Topics[0].Partitions[0].ErrorCode == 0 {
				accepted.Add(p.Partition, p.Offset)
				assert.True(r.T, slices.IsSorted(accepted.Offsets(p.Partition)), "the commit fell")
			}
		}
		return nil
	})
}

// markTracer is a user's tracer that notes each mark. Its session never ends,
// so Watermill marks every ack, even that of a message which the gate gave up.
type markTracer struct {
	kafka.SaramaTracer

	marks *gated.Journal
}

func (m markTracer) WrapConsumerGroupHandler(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	return markHandler{h, m.marks}
}

type markHandler struct {
	sarama.ConsumerGroupHandler

	marks *gated.Journal
}

func (h markHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	return h.ConsumerGroupHandler.ConsumeClaim(markSession{session, h.marks}, claim)
}

type markSession struct {
	sarama.ConsumerGroupSession

	marks *gated.Journal
}

func (markSession) Context() context.Context { return context.Background() }

func (s markSession) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	s.marks.Add(msg.Partition, msg.Offset)
	s.ConsumerGroupSession.MarkMessage(msg, metadata)
}

// At one commit a second, marks are pending at each rebalance and at the close.
func TestARebalanceOrACloseRepeatsNoMarkedMessage(t *testing.T) {
	inEachMembership(t, func(r *members.Cluster, config func() kafka.SubscriberConfig) {
		watchCommits(r)
		marks := &gated.Journal{}
		end := int64(0)
		join := func() (stop func()) {
			c := config()
			c.Tracer = markTracer{marks: marks}
			return r.Join(nil, r.Prompt(c, 1))
		}
		flowUntilCommitters := func(n int) {
			for began := time.Now(); committers(r) < n; time.Sleep(20 * time.Millisecond) {
				require.Less(r.T, time.Since(began), rig.Patience)
				r.Produce(1)
				end++
			}
		}
		stopFirst := join()
		flowUntilCommitters(1)
		join()
		flowUntilCommitters(2)
		r.Produce(1)
		end++
		rig.Until(r.T, "all is marked", func() bool {
			return slices.Contains(marks.Offsets(0), end-1) && slices.Contains(marks.Offsets(3), end-1)
		})
		stopFirst()
		r.Produce(1)
		r.AwaitCommitted(end + 1)
		for p := range r.Partitions {
			assert.Equal(r.T, rig.Offsets(0, end+1), marks.Offsets(p), "partition %d", p)
		}
	})
}

func committers(r *members.Cluster) int {
	joined := map[string]bool{}
	for _, call := range r.Sent(kmsg.OffsetCommit) {
		joined[call.Request.(*kmsg.OffsetCommitRequest).MemberID] = true
	}
	return len(joined)
}

func TestARebalanceAndACloseWhileHeldCommitNoHeldMessage(t *testing.T) {
	for name, trace := range map[string]func(*kafka.SubscriberConfig){
		"no tracer":       func(*kafka.SubscriberConfig) {},
		"a user's tracer": func(c *kafka.SubscriberConfig) { c.Tracer = markTracer{marks: &gated.Journal{}} },
		"OTELEnabled":     func(c *kafka.SubscriberConfig) { c.OTELEnabled = true }, //nolint:staticcheck // Deprecated, but it works.
	} {
		t.Run(name, func(t *testing.T) {
			inEachMembership(t, func(r *members.Cluster, config func() kafka.SubscriberConfig) {
				watchCommits(r)
				prompt := func() kafka.SubscriberConfig {
					c := config()
					trace(&c)
					return r.Prompt(c, 0)
				}
				r.Produce(600)
				r.Commit(members.Dependency, 5)
				first := r.Gate()
				second := r.Gate()
				stopFirst := r.Join(first, prompt())
				r.AwaitCommitted(5)
				rig.Until(r.T, "the first holds all", func() bool { return members.HeldAt(first, 5) == 4 })

				r.Join(second, prompt())
				rig.Until(r.T, "each holds half", func() bool { return members.HeldAt(first, 5) == 2 && members.HeldAt(second, 5) == 2 })
				r.Commit(members.Dependency, 10)
				r.AwaitCommitted(10)
				rig.Until(r.T, "the first holds again", func() bool { return members.HeldAt(first, 10) == 2 })

				stopFirst()
				rig.Until(r.T, "the second holds all", func() bool { return members.HeldAt(second, 10) == 4 })
				assert.Equal(r.T, r.Each(10), r.Committed(members.Topic))
				r.Commit(members.Dependency, 600)
				r.AwaitHandled(0, 600)
				r.AwaitCommitted(600)
			})
		})
	}
}

// A cooperative member stays in the group, so Kafka would take its commit for a partition that is now another's.
func TestAMarkThatCouldNotBeCommittedIsDroppedWithItsPartition(t *testing.T) {
	t.Parallel()
	r := members.New(t, 2)
	r.Commit(members.Group, 0)
	r.Produce(5)
	allow := r.RefuseCommits(sarama.ErrOffsetsLoadInProgress)
	r.Join(nil, r.Prompt(r.Config(members.Cooperative), 0))
	r.AwaitHandled(0, 5)

	messages, err := r.Subscriber(nil, r.Config(members.Cooperative)).Subscribe(t.Context(), members.Topic)
	require.NoError(t, err)
	lost, _ := kafka.MessagePartitionFromCtx((<-messages).Context())
	allow()
	rig.Until(r.T, "the partition that it kept is committed", func() bool { return r.Committed(members.Topic)[1-lost] == 5 })
	assert.Zero(t, r.Committed(members.Topic)[lost])
	assert.Equal(t, lost, r.Log.Await(watermill.ErrorLogLevel, "Gave up the last commit").Fields["partition"])
}
