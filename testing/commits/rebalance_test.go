package commits_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/testdata/faulty"
)

// inEachMembership runs a test for each kind of member. Each call of config is for one more.
func inEachMembership(t *testing.T, test func(r *rig, config func() kafka.SubscriberConfig)) {
	t.Parallel()
	for name, tune := range map[string]func(c *sarama.Config, member int){
		"eager":       func(*sarama.Config, int) {},
		"cooperative": func(c *sarama.Config, _ int) { cooperative(c) },
		"static": func(c *sarama.Config, member int) {
			c.Version, c.Consumer.Group.InstanceId, c.Consumer.Group.Session.Timeout = sarama.V2_8_0_0, strconv.Itoa(member), 6*time.Second
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, members := newRig(t, 4), 0
			test(r, func() kafka.SubscriberConfig {
				members++
				return r.config(func(c *sarama.Config) { tune(c, members) })
			})
			for _, call := range r.calls(kmsg.OffsetCommit) {
				assert.Equal(t, name == "static", call.Request.(*kmsg.OffsetCommitRequest).InstanceID != nil)
			}
		})
	}
}

// watchCommits fails the test for a commit past what was handled, or an accepted one that falls.
func (r *rig) watchCommits() {
	accepted := newJournal()
	faulty.OnReply(r.Cluster, func(call faulty.Call, reply *kmsg.OffsetCommitResponse) error {
		if call.ClientID != clientID {
			return nil
		}
		for _, p := range call.Request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions {
			assert.True(r.t, p.Offset == 0 || slices.Contains(r.journal.of(p.Partition), p.Offset-1), "%d is past what was handled", p.Offset)
			if reply.Topics[0].Partitions[0].ErrorCode == 0 {
				accepted.add(p.Partition, p.Offset)
				assert.True(r.t, slices.IsSorted(accepted.of(p.Partition)), "the commit fell")
			}
		}
		return nil
	})
}

// markTracer is a user's tracer that notes each mark. Its session never ends,
// so Watermill marks every ack, even that of a message which the gate gave up.
type markTracer struct {
	kafka.SaramaTracer

	marks *journal
}

func (m markTracer) WrapConsumerGroupHandler(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	return markHandler{h, m.marks}
}

type markHandler struct {
	sarama.ConsumerGroupHandler

	marks *journal
}

func (h markHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	return h.ConsumerGroupHandler.ConsumeClaim(markSession{session, h.marks}, claim)
}

type markSession struct {
	sarama.ConsumerGroupSession

	marks *journal
}

func (markSession) Context() context.Context { return context.Background() }

func (s markSession) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	s.marks.add(msg.Partition, msg.Offset)
	s.ConsumerGroupSession.MarkMessage(msg, metadata)
}

// At one commit a second, marks are pending at each rebalance and at the close.
func TestARebalanceOrACloseRepeatsNoMarkedMessage(t *testing.T) {
	inEachMembership(t, func(r *rig, config func() kafka.SubscriberConfig) {
		r.watchCommits()
		marks, end := newJournal(), int64(0)
		join := func() (stop func()) {
			c := config()
			c.Tracer = markTracer{marks: marks}
			return r.join(nil, r.prompt(c, 1))
		}
		flowUntilCommitters := func(n int) {
			for began := time.Now(); r.committers() < n; time.Sleep(20 * time.Millisecond) {
				require.Less(r.t, time.Since(began), patience)
				r.produce(1)
				end++
			}
		}
		stopFirst := join()
		flowUntilCommitters(1)
		join()
		flowUntilCommitters(2)
		r.produce(1)
		end++
		r.until("all is marked", func() bool { return slices.Contains(marks.of(0), end-1) && slices.Contains(marks.of(3), end-1) })
		stopFirst()
		r.produce(1)
		r.untilCommitted(end + 1)
		for p := range r.partitions {
			assert.Equal(r.t, offsetRange(0, end+1), marks.of(p), "partition %d", p)
		}
	})
}

func (r *rig) committers() int {
	members := map[string]bool{}
	for _, call := range r.calls(kmsg.OffsetCommit) {
		members[call.Request.(*kmsg.OffsetCommitRequest).MemberID] = true
	}
	return len(members)
}

func TestARebalanceAndACloseWhileHeldCommitNoHeldMessage(t *testing.T) {
	for name, trace := range map[string]func(*kafka.SubscriberConfig){
		"no tracer":       func(*kafka.SubscriberConfig) {},
		"a user's tracer": func(c *kafka.SubscriberConfig) { c.Tracer = markTracer{marks: newJournal()} },
		"OTELEnabled":     func(c *kafka.SubscriberConfig) { c.OTELEnabled = true }, //nolint:staticcheck // Deprecated, but it works.
	} {
		t.Run(name, func(t *testing.T) {
			inEachMembership(t, func(r *rig, config func() kafka.SubscriberConfig) {
				r.watchCommits()
				prompt := func() kafka.SubscriberConfig {
					c := config()
					trace(&c)
					return r.prompt(c, 0)
				}
				r.produce(600)
				r.commit(dependency, 5)
				first, second := r.gate(), r.gate()
				stopFirst := r.join(first, prompt())
				r.untilCommitted(5)
				r.until("the first holds all", func() bool { return heldAt(first, 5) == 4 })

				r.join(second, prompt())
				r.until("each holds half", func() bool { return heldAt(first, 5) == 2 && heldAt(second, 5) == 2 })
				r.commit(dependency, 10)
				r.untilCommitted(10)
				r.until("the first holds again", func() bool { return heldAt(first, 10) == 2 })

				stopFirst()
				r.until("the second holds all", func() bool { return heldAt(second, 10) == 4 })
				assert.Equal(r.t, r.each(10), r.committed(topic))
				r.commit(dependency, 600)
				r.untilHandled(0, 600)
				r.untilCommitted(600)
			})
		})
	}
}

// A cooperative member stays in the group, so Kafka would take its commit for a partition that is now another's.
func TestAMarkThatCouldNotBeCommittedIsDroppedWithItsPartition(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.commit(group, 0)
	r.produce(5)
	allow := r.refuseCommits(sarama.ErrOffsetsLoadInProgress)
	r.join(nil, r.prompt(r.config(cooperative), 0))
	r.untilHandled(0, 5)

	messages, err := r.subscriber(nil, r.config(cooperative)).Subscribe(t.Context(), topic)
	require.NoError(t, err)
	lost, _ := kafka.MessagePartitionFromCtx((<-messages).Context())
	allow()
	r.until("the partition that it kept is committed", func() bool { return r.committed(topic)[1-lost] == 5 })
	assert.Zero(t, r.committed(topic)[lost])
	assert.Equal(t, lost, r.untilErrorLogged("Gave up the last commit").Fields["partition"])
}
