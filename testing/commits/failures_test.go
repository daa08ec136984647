package commits_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/testdata/faulty"
)

// committing returns a rig whose one member has handled and committed offset 0.
// The partition's leader is not the group's coordinator.
func committing(t *testing.T, tune ...func(*sarama.Config)) (r *rig, coordinator *faulty.Broker, stop func()) {
	r = newRig(t, 1)
	coordinator = r.Brokers[r.CoordinatorFor(group)]
	require.NoError(t, r.MoveTopicPartition(topic, 0, (coordinator.ID+1)%3))
	r.produce(1)
	stop = r.join(nil, r.prompt(r.config(append(tune, rareHeartbeats)...), 0))
	r.untilCommitted(1)
	return r, coordinator, stop
}

func (r *rig) dropNextCommitsReply() {
	var dropped atomic.Bool
	faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.OffsetCommitResponse) error {
		if call.ClientID == clientID && !dropped.Swap(true) {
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
			r.produce(50)
			r.untilHandled(0, 51)
			r.MoveCoordinator(group)
			r.until("the commit is at the new coordinator", func() bool {
				calls := r.calls(kmsg.OffsetCommit)
				return calls[len(calls)-1].Broker != coordinator.ID
			})
			coordinator.Revive()
			r.untilCommitted(51)
		})
	}
	t.Run("moves", func(t *testing.T) {
		t.Parallel()
		r, _, _ := committing(t)
		r.MoveCoordinator(group)
		r.produce(1)
		r.untilCommitted(2)
	})
}

func TestRefusalsAreRetriedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	for _, code := range []sarama.KError{
		sarama.ErrRebalanceInProgress, sarama.ErrIllegalGeneration, sarama.ErrUnknownMemberId, sarama.ErrOffsetsLoadInProgress, sarama.ErrGroupAuthorizationFailed,
	} {
		t.Run(code.Error(), func(t *testing.T) {
			t.Parallel()
			r, _, _ := committing(t)
			allow := r.refuseCommits(code)
			r.produce(500)
			r.untilHandled(0, 501)
			assert.ErrorIs(t, r.untilErrorLogged("Cannot commit").Err, code)
			time.Sleep(time.Second)
			allow()
			r.untilCommitted(501)
			assert.Len(t, r.errorsLogged("Cannot commit"), 1)
			assert.Less(t, len(r.calls(kmsg.OffsetCommit)), 100)
		})
	}
}

func TestAFencedMemberStopsCommitting(t *testing.T) {
	t.Parallel()
	r, _, stop := committing(t)
	allow := r.refuseCommits(sarama.ErrFencedInstancedId)
	r.produce(1)
	r.untilErrorLogged("Stopped committing")
	allow()
	r.produce(1)
	r.untilHandled(0, 3)
	stop()
	assert.Equal(t, r.each(1), r.committed(topic))
}

func TestACommitThatLandsAfterItsRetryIsRepaired(t *testing.T) {
	t.Parallel()
	r, _, _ := committing(t)
	r.dropNextCommitsReply()
	r.produce(1)
	r.until("it is retried", func() bool { return len(r.calls(kmsg.OffsetCommit)) >= 3 })
	r.produce(5)
	r.untilCommitted(7)

	late := *r.calls(kmsg.OffsetCommit)[1].Request.(*kmsg.OffsetCommitRequest)
	info, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}}).RequestWith(t.Context(), r.client)
	require.NoError(t, err)
	late.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: topic, TopicID: info.Topics[0].TopicID, Partitions: late.Topics[0].Partitions}}
	reply, err := late.RequestWith(t.Context(), r.client)
	require.NoError(t, err)
	require.Zero(t, reply.Topics[0].Partitions[0].ErrorCode, "the commit must fall")
	r.untilCommitted(7)
}

func TestCloseIsBoundedWhenKafkaIsDown(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*faulty.Broker){"dead": (*faulty.Broker).Kill, "frozen": (*faulty.Broker).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// sarama's own part of a close takes a few of its timeouts.
			r, coordinator, stop := committing(t, func(c *sarama.Config) { c.Net.ReadTimeout = 2 * time.Second })
			fault(coordinator)
			r.produce(5)
			r.untilHandled(0, 6)
			for _, b := range r.Brokers {
				fault(b)
				defer b.Revive()
			}
			began := time.Now()
			stop()
			assert.Less(t, time.Since(began), 15*time.Second)
			assert.Len(t, r.errorsLogged("Gave up the last commit"), 1)
		})
	}
}
