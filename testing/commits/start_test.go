package commits_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/watermark"
)

// inEitherWriter runs a test with sarama's commits, and with prompt ones.
func inEitherWriter(t *testing.T, test func(r *rig, join func(tune ...func(*sarama.Config)) func() watermark.Status)) {
	t.Parallel()
	for name, prompt := range map[string]bool{"sarama": false, "prompt": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			test(r, func(tune ...func(*sarama.Config)) func() watermark.Status {
				gate, config := r.gate(), r.config(tune...)
				if prompt {
					config = r.prompt(config, 0)
				}
				r.join(gate, config)
				return gate.Status
			})
		})
	}
}

func TestOwnCommitBeyondTheEndSkipsNothing(t *testing.T) {
	inEitherWriter(t, func(r *rig, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.produce(5)
		r.commit(group, 100)
		r.commit(dependency, 5)
		join(fromNewest)
		line := r.untilErrorLogged("The group's commit lies beyond")
		assert.EqualValues(r.t, 100, line.Fields["committed"])
		assert.EqualValues(r.t, 5, line.Fields["end"])
		r.produce(1)
		r.commit(dependency, 6)
		r.untilHandled(0, 6)
	})
}

func TestResumingAtTheOldestNeedsNoResetInvalidOffsets(t *testing.T) {
	inEitherWriter(t, func(r *rig, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.produce(20)
		r.commit(group, 2)
		r.commit(dependency, 20)
		require.NoError(r.t, r.DeleteRecords(topic, 0, 10))
		join(fromNewest, func(c *sarama.Config) { c.Consumer.Group.ResetInvalidOffsets = false })
		r.untilHandled(10, 20)
		assert.EqualValues(r.t, 9, r.untilErrorLogged("Messages were deleted").Fields["last_lost"])
	})
}

// To the subscriber, a commit that is accepted and not applied looks like one that was overwritten at once.
func TestAFirstCommitThatIsOverwrittenIsMadeAgain(t *testing.T) {
	inEitherWriter(t, func(r *rig, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.produce(5)
		r.commit(dependency, 5)
		r.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			return replyTo(request.(*kmsg.OffsetCommitRequest), sarama.ErrNoError), nil, true
		})
		join()
		r.untilHandled(0, 5)
	})
}

func TestTheWaitForTheFirstCommitShowsInTheStatus(t *testing.T) {
	inEitherWriter(t, func(r *rig, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.produce(5)
		r.commit(dependency, 5)
		allow := r.refuseCommits(sarama.ErrGroupAuthorizationFailed)
		status := join()
		var holds []watermark.OwnHold
		r.until("the status says why", func() bool {
			holds = status().OwnHolds
			return len(holds) == 1 && holds[0].Detail != "" && holds[0].Held.Offset == 0
		})
		assert.Equal(r.t, watermark.StateAwaitingOwnCommit, holds[0].State)
		assert.Equal(r.t, topic, holds[0].Topic)
		assert.Equal(r.t, group, holds[0].Held.ConsumerGroup)
		assert.Empty(r.t, r.journal.of(0))

		allow()
		r.untilHandled(0, 5)
		assert.Empty(r.t, status().OwnHolds)
	})
}

func TestANewGroupWithNoMessageYetHoldsNothing(t *testing.T) {
	inEitherWriter(t, func(r *rig, join func(...func(*sarama.Config)) func() watermark.Status) {
		status := join()
		r.until("it has looked for its commit", func() bool { return len(r.calls(kmsg.OffsetFetch)) >= 2 })
		r.until("nothing is held", func() bool { return len(status().OwnHolds) == 0 })
	})
}

func TestCloseDoesNotWaitForAFrozenConnectionOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	require.NoError(t, r.MoveTopicPartition(topic, 0, r.CoordinatorFor(group))) // So sarama needs no new connection once it has its claim.
	r.produce(1)
	var claimed, frozen atomic.Bool
	faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.ListOffsetsResponse) error {
		claimed.CompareAndSwap(false, call.ClientID == clientID)
		return nil
	})
	faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.ApiVersionsResponse) error {
		if call.ClientID == clientID && claimed.Load() {
			frozen.Store(true)
			<-t.Context().Done()
		}
		return nil
	})
	stop := r.join(r.gate(), r.config())
	r.until("a new connection is frozen", frozen.Load)
	began := time.Now()
	stop()
	assert.Less(t, time.Since(began), 10*time.Second, "sarama's timeout is 30 s")
}

// On sarama's connection each commit would wait for a fetch at the partition's end: 150 s in all.
func TestACommitAfterEachAckDoesNotQueueBehindFetches(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	require.NoError(t, r.MoveTopicPartition(topic, 0, r.CoordinatorFor(group)))
	r.produce(300)
	r.commit(dependency, 300)
	r.join(r.gate(), r.config(func(c *sarama.Config) {
		c.Consumer.Offsets.AutoCommit.Enable, c.Consumer.MaxWaitTime = false, 500*time.Millisecond
	}))
	r.untilHandled(0, 300)
	r.untilCommitted(300)
	assert.Greater(t, len(r.calls(kmsg.OffsetCommit)), 300, "each ack still waits for its own commit")
}

func TestWithNoGroupWhatRetentionTookIsReported(t *testing.T) {
	t.Parallel()
	const backlog, oldestLeft = 1000, 990 // More than is read ahead.
	r := newRig(t, 1)
	for range backlog / 10 {
		r.produceTo(topic, 10, make([]byte, 1000))
	}
	r.commit(dependency, 5)
	gate, config := r.gate(), r.config(func(c *sarama.Config) { c.Consumer.Fetch.Default = 20_000 })
	config.ConsumerGroup = ""
	r.join(gate, config)
	r.untilHandled(0, 5)

	require.NoError(t, r.DeleteRecords(topic, 0, oldestLeft))
	r.commit(dependency, backlog)
	line := r.untilErrorLogged("Messages were deleted")
	assert.EqualValues(t, oldestLeft-1, line.Fields["last_lost"])
	r.until("what is left is handled", func() bool { return slices.Contains(r.journal.of(0), backlog-1) })
	assert.Equal(t, append(offsetRange(0, line.Fields["first_lost"].(int64)), offsetRange(oldestLeft, backlog)...), r.journal.of(0))
}
