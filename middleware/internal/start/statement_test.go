package start_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
)

// service is the group under test, which has Wrap, a gate or both.
type service struct {
	*members.Cluster

	wrapped bool
	gate    *headgate.Gate // It may be nil.
}

// inEachKind runs a test on a wrapped dependency, on a gated service, and on a service that is both.
func inEachKind(t *testing.T, partitions int32, test func(t *testing.T, s service)) {
	t.Parallel()
	for _, kind := range []string{"wrapped", "gated", "both"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := service{Cluster: members.New(t, partitions), wrapped: kind != "gated"}
			if kind != "wrapped" {
				s.gate = s.Gate()
			}
			test(t, s)
		})
	}
}

// start adds a member on Watermill's default start.
func (s service) start(tune ...func(*sarama.Config)) (stop func()) {
	config := s.Config(append([]func(*sarama.Config){members.FromNewest}, tune...)...)
	config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Interval = 50 * time.Millisecond
	if s.wrapped {
		config = s.Prompt(config, 0)
	}
	return s.Join(s.gate, config)
}

// produceUpTo brings each partition from one end to another, and lets the gate pass all of it.
func (s service) produceUpTo(from, end int) {
	s.Produce(end - from)
	s.Commit(members.Dependency, int64(end))
}

func (s service) assertLost(offsets int) {
	s.T.Helper()
	if s.gate != nil {
		assert.EqualValues(s.T, offsets, s.gate.Status().Lost[0].Offsets)
	}
	assert.Len(s.T, s.Log.Lines(watermill.ErrorLogLevel, "Messages were deleted"), min(offsets, 1))
}

func fromOldest(c *sarama.Config) { c.Consumer.Offsets.Initial = sarama.OffsetOldest }

func awaitCommit(r *members.Cluster, partition int32, offset int64, metadata string) {
	r.T.Helper()
	rig.Eventually(r.T, func(c *assert.CollectT) {
		fetched, err := r.Admin.FetchOffsets(r.T.Context(), members.Group)
		require.NoError(c, err)
		commit, found := fetched.Lookup(members.Topic, partition)
		require.True(c, found)
		assert.Equal(c, offset, commit.At)
		assert.Equal(c, metadata, commit.Metadata)
	})
}

// sentCommits returns the first partition's part of each commit request.
func sentCommits(r *members.Cluster) []kmsg.OffsetCommitRequestTopicPartition {
	var sent []kmsg.OffsetCommitRequestTopicPartition
	for _, call := range r.Sent(kmsg.OffsetCommit) {
		sent = append(sent, call.Request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0])
	}
	return sent
}

func TestEveryCommitStatesWhereTheGroupBegan(t *testing.T) {
	inEachKind(t, 1, func(t *testing.T, s service) {
		const stated = "headgate/1 began=200 partitions=1"
		s.produceUpTo(0, 200)
		stop := s.start()
		awaitCommit(s.Cluster, 0, 200, stated)
		s.produceUpTo(200, 240)
		awaitCommit(s.Cluster, 0, 240, stated)
		stop()

		s.start()
		s.produceUpTo(240, 250)
		awaitCommit(s.Cluster, 0, 250, stated)
		s.AwaitHandled(200, 250)
		for _, commit := range sentCommits(s.Cluster) {
			assert.Equal(t, stated, *commit.Metadata)
		}
	})
}

func TestAGroupFromTheOldestStatesThat(t *testing.T) {
	inEachKind(t, 1, func(t *testing.T, s service) {
		s.produceUpTo(0, 20)
		s.start(fromOldest)
		awaitCommit(s.Cluster, 0, 20, "headgate/1 began=0")
	})
}

func TestAGroupThatHadCommitsStatesNothing(t *testing.T) {
	inEachKind(t, 1, func(t *testing.T, s service) {
		s.produceUpTo(0, 20)
		s.Commit(members.Group, 10)
		s.start()
		awaitCommit(s.Cluster, 0, 20, "")
	})
}

func TestTheStartSurvivesARebalance(t *testing.T) {
	for name, protocol := range map[string]func(*sarama.Config){"eager": func(*sarama.Config) {}, "cooperative": members.Cooperative} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := service{Cluster: members.New(t, 2), wrapped: true}
			s.Produce(5)
			stopFirst := s.start(protocol)
			s.AwaitCommitted(5)
			s.start(protocol)
			rig.Until(t, "both are members", func() bool {
				groups, _ := s.Admin.DescribeGroups(t.Context(), members.Group)
				return len(groups[members.Group].Members) == 2 && groups[members.Group].State == "Stable"
			})
			s.Produce(5)
			s.AwaitCommitted(10)
			stopFirst()
			s.Produce(5)
			awaitCommit(s.Cluster, 0, 15, "headgate/1 began=5 partitions=2")
			awaitCommit(s.Cluster, 1, 15, "headgate/1 began=5 partitions=2")
		})
	}
}

func TestARestartBeforeTheFirstMessageLosesNothing(t *testing.T) {
	inEachKind(t, 1, func(t *testing.T, s service) {
		s.produceUpTo(0, 5)
		stop := s.start()
		s.AwaitCommitted(5)
		stop()
		s.produceUpTo(5, 25)
		s.start()
		s.AwaitHandled(5, 25)
	})
}

func TestALossToRetentionIsStatedAsABreak(t *testing.T) {
	inEachKind(t, 1, func(t *testing.T, s service) {
		s.produceUpTo(0, 100)
		s.Commit(members.Group, 10)
		s.DeleteBelow(t, members.Topic, 0, 60)
		s.start(func(c *sarama.Config) { c.Consumer.Group.ResetInvalidOffsets = false })
		s.AwaitHandled(60, 100)
		awaitCommit(s.Cluster, 0, 100, "headgate/1 resumed=60")
		s.assertLost(50)
	})
}

func TestAnAddedPartitionStartsAtItsOldestRecord(t *testing.T) {
	for name, established := range map[string]func(s service){
		"by another consumer": func(s service) { s.Commit(members.Group, 5) },
		"by this one": func(s service) {
			stop := s.start()
			s.AwaitCommitted(5)
			stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachKind(t, 1, func(t *testing.T, s service) {
				s.produceUpTo(0, 5)
				established(s)
				_, err := s.Admin.CreatePartitions(t.Context(), 1, members.Topic)
				require.NoError(t, err)
				client := s.NewClient(t)
				for range 3 {
					require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: members.Topic, Partition: 1}).FirstErr())
				}
				s.CommitEach(t, members.Dependency, members.Topic, 5, 3)

				s.start()
				awaitCommit(s.Cluster, 1, 3, "headgate/1 began=0")
				assert.Equal(t, rig.Offsets(0, 3), s.Journal.Offsets(1))
			})
		})
	}
}

// The members of a new group start one after another, and the later ones find the commits of the first.
func TestAPartitionThatWasThereAtTheGroupsStartIsNotTakenForAdded(t *testing.T) {
	inEachKind(t, 2, func(t *testing.T, s service) {
		s.produceUpTo(0, 5)
		commitStating(s.Cluster, 5, "headgate/1 began=5 partitions=2")
		s.start()
		awaitCommit(s.Cluster, 1, 5, "headgate/1 began=5 partitions=2")
		assert.Empty(t, s.Journal.Offsets(1))
	})
}

// commitStating sets the group's commit on the first partition.
func commitStating(r *members.Cluster, offset int64, metadata string) {
	r.T.Helper()
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: members.Topic, At: offset, LeaderEpoch: -1, Metadata: metadata})
	require.NoError(r.T, r.Admin.CommitAllOffsets(r.T.Context(), members.Group, offsets))
}

func TestOneOldEndRepeatsOnlyWhatLiesAboveIt(t *testing.T) {
	for name, initial := range map[string]func(*sarama.Config){"newest": members.FromNewest, "oldest": fromOldest} {
		t.Run(name, func(t *testing.T) {
			inEachKind(t, 1, func(t *testing.T, s service) {
				s.produceUpTo(0, 1000)
				s.Commit(members.Group, 1000)
				// sarama gets the old end for both its tries, and the start for its first look.
				var oldEnds atomic.Int32
				faulty.OnReply(s.Cluster.Cluster, func(call faulty.Call, reply *kmsg.ListOffsetsResponse) error {
					answer := &reply.Topics[0].Partitions[0]
					if call.ClientID == members.ClientID && answer.Offset == 1000 && oldEnds.Add(1) <= 3 {
						answer.Offset = 999
					}
					return nil
				})
				s.start(initial)
				rig.Until(t, "a message is handled", func() bool { return len(s.Journal.Offsets(0)) > 0 })
				s.produceUpTo(1000, 1001)
				s.AwaitHandled(999, 1001)
				awaitCommit(s.Cluster, 0, 1001, "")
			})
		})
	}
}

func TestADeletedFinalMarkerIsNoLoss(t *testing.T) {
	inEachKind(t, 1, func(t *testing.T, s service) {
		producer := s.NewClient(t, kgo.TransactionalID("payer"), kgo.DefaultProduceTopic(members.Topic))
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{}, &kgo.Record{}).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
		s.Commit(members.Group, 2)
		s.DeleteBelow(t, members.Topic, 0, 3)
		s.produceUpTo(3, 5)

		s.start()
		s.AwaitHandled(3, 5)
		awaitCommit(s.Cluster, 0, 5, "headgate/1 continued=3")
		s.assertLost(0)
	})
}

// A fetch can raise the end that a claim shows before the start has read it.
func TestTheStartAtTheNewestIsWhereSaramaBegan(t *testing.T) {
	t.Parallel()
	r := members.New(t, 1)
	r.Produce(5)
	config := r.Prompt(r.Config(members.FromNewest), 0)
	config.Tracer = onClaim(config, func(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) {
		r.Produce(3)
		rig.Until(t, "they are fetched", func() bool { return len(claim.Messages()) == 3 })
	})
	r.Join(nil, config)
	r.AwaitHandled(5, 8)
	awaitCommit(r, 0, 8, "headgate/1 began=5 partitions=1")
}

func TestATracersOwnMetadataIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := members.New(t, 1)
	config := r.Config()
	config.Tracer = onClaim(config, func(sess sarama.ConsumerGroupSession, _ sarama.ConsumerGroupClaim) {
		sess.MarkOffset(members.Topic, 0, 1, "theirs")
	})
	r.Produce(1)
	r.Join(nil, r.Prompt(config, 0))
	r.AwaitHandled(0, 1)
	awaitCommit(r, 0, 1, "theirs")
}

// onClaim returns the config's tracer, with a call before each claim reaches it.
func onClaim(config kafka.SubscriberConfig, call func(sarama.ConsumerGroupSession, sarama.ConsumerGroupClaim)) kafka.SaramaTracer {
	return hook.Around(config, func(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
		return callingHandler{h, call}
	})
}

type callingHandler struct {
	sarama.ConsumerGroupHandler

	call func(sarama.ConsumerGroupSession, sarama.ConsumerGroupClaim)
}

func (h callingHandler) ConsumeClaim(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	h.call(sess, claim)
	return h.ConsumerGroupHandler.ConsumeClaim(sess, claim)
}
