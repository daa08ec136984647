package commit_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
)

// rareHeartbeats keeps a session alive through a fault that only commits are to notice.
func rareHeartbeats(c *sarama.Config) {
	c.Consumer.Group.Heartbeat.Interval = time.Minute
	c.Consumer.Group.Session.Timeout = 3 * time.Minute
}

// committing returns a cluster whose one member has handled and committed offset 0.
// The partition's leader is not the group's coordinator.
func committing(t *testing.T, tune ...func(*sarama.Config)) (r *members.Cluster, coordinator *faulty.Broker, stop func()) {
	r = members.New(t, 1)
	coordinator = r.Brokers[r.CoordinatorFor(members.Group)]
	require.NoError(t, r.MoveTopicPartition(members.Topic, 0, (coordinator.ID+1)%3))
	r.Produce(1)
	stop = r.Join(nil, r.Prompt(r.Config(append(tune, rareHeartbeats)...), 0))
	r.AwaitCommitted(1)
	return r, coordinator, stop
}

func dropNextCommitsReply(r *members.Cluster) {
	var dropped atomic.Bool
	faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.OffsetCommitResponse) error {
		if call.ClientID == members.ClientID && !dropped.Swap(true) {
			return errors.New("dropped")
		}
		return nil
	})
}

func TestTheLatestOffsetReachesANewCoordinatorWithNoFurtherAck(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*faulty.Broker){"dies": (*faulty.Broker).Kill, "freezes": (*faulty.Broker).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, coordinator, _ := committing(t)
			defer coordinator.Revive()
			fault(coordinator)
			r.Produce(50)
			r.AwaitHandled(0, 51)
			r.MoveCoordinator(members.Group)
			rig.Until(r.T, "the commit is at the new coordinator", func() bool {
				calls := r.Sent(kmsg.OffsetCommit)
				return calls[len(calls)-1].Broker != coordinator.ID
			})
			coordinator.Revive()
			r.AwaitCommitted(51)
		})
	}
	t.Run("moves", func(t *testing.T) {
		t.Parallel()
		r, _, _ := committing(t)
		r.MoveCoordinator(members.Group)
		r.Produce(1)
		r.AwaitCommitted(2)
	})
}

func TestRefusalsAreRetriedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	for _, code := range []sarama.KError{
		sarama.ErrRebalanceInProgress, sarama.ErrIllegalGeneration, sarama.ErrUnknownMemberId, sarama.ErrOffsetsLoadInProgress, sarama.ErrGroupAuthorizationFailed,
	} {
		rig.Case(t, code.Error(), func(t *testing.T) {
			r, _, _ := committing(t)
			allow := r.RefuseCommits(code)
			r.Produce(500)
			r.AwaitHandled(0, 501)
			assert.ErrorIs(t, r.Log.Await(watermill.ErrorLogLevel, "Cannot commit").Err, code)
			time.Sleep(time.Second)
			allow()
			r.AwaitCommitted(501)
			assert.Len(t, r.Log.Lines(watermill.ErrorLogLevel, "Cannot commit"), 1)
			assert.Less(t, len(r.Sent(kmsg.OffsetCommit)), 100)
		})
	}
}

func TestAFencedMemberStopsCommitting(t *testing.T) {
	t.Parallel()
	r, _, stop := committing(t)
	allow := r.RefuseCommits(sarama.ErrFencedInstancedId)
	r.Produce(1)
	r.Log.Await(watermill.ErrorLogLevel, "Stopped committing")
	allow()
	r.Produce(1)
	r.AwaitHandled(0, 3)
	stop()
	assert.Equal(t, r.Each(1), r.Committed(members.Topic))
}

func TestACommitThatLandsAfterItsRetryIsRepaired(t *testing.T) {
	t.Parallel()
	r, _, _ := committing(t)
	dropNextCommitsReply(r)
	r.Produce(1)
	rig.Until(r.T, "it is retried", func() bool { return len(r.Sent(kmsg.OffsetCommit)) >= 3 })
	r.Produce(5)
	r.AwaitCommitted(7)

	late := *r.Sent(kmsg.OffsetCommit)[1].Request.(*kmsg.OffsetCommitRequest)
	info, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(members.Topic)}}}).RequestWith(t.Context(), r.Client)
	require.NoError(t, err)
	late.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: members.Topic, TopicID: info.Topics[0].TopicID, Partitions: late.Topics[0].Partitions}}
	reply, err := late.RequestWith(t.Context(), r.Client)
	require.NoError(t, err)
	require.Zero(t, reply.Topics[0].Partitions[0].ErrorCode, "the commit must fall")
	r.AwaitCommitted(7)
}

func TestCloseIsBoundedWhenKafkaIsDown(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*faulty.Broker){"dead": (*faulty.Broker).Kill, "frozen": (*faulty.Broker).Freeze} {
		rig.Case(t, name, func(t *testing.T) {
			// The last commit gets 5 s. sarama's own part of a close takes up to two of its timeouts, and a pause between fetches.
			r, coordinator, stop := committing(t, func(c *sarama.Config) { c.Net.ReadTimeout = 2 * time.Second })
			fault(coordinator)
			r.Produce(5)
			r.AwaitHandled(0, 6)
			for _, b := range r.Brokers {
				fault(b)
				defer b.Revive()
			}
			began := time.Now()
			stop()
			assert.LessOrEqual(t, time.Since(began), 9*time.Second+rig.FetchPause)
			assert.Len(t, r.Log.Lines(watermill.ErrorLogLevel, "Gave up the last commit"), 1)
		})
	}
}
