package start_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// inEitherWriter runs a test with sarama's commits, and with prompt ones.
func inEitherWriter(t *testing.T, test func(r *members.Cluster, join func(tune ...func(*sarama.Config)) func() watermark.Status)) {
	t.Parallel()
	for name, prompt := range map[string]bool{"sarama": false, "prompt": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := members.New(t, 1)
			test(r, func(tune ...func(*sarama.Config)) func() watermark.Status {
				gate := r.Gate()
				config := r.Config(tune...)
				if prompt {
					config = r.Prompt(config, 0)
				}
				r.Join(gate, config)
				return gate.Status
			})
		})
	}
}

func TestOwnCommitBeyondTheEndSkipsNothing(t *testing.T) {
	inEitherWriter(t, func(r *members.Cluster, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.Produce(5)
		r.Commit(members.Group, 100)
		r.Commit(members.Dependency, 5)
		join(members.FromNewest)
		line := r.Log.Await(watermill.ErrorLogLevel, "The group's commit lies beyond")
		assert.EqualValues(r.T, 100, line.Fields["committed"])
		assert.EqualValues(r.T, 5, line.Fields["end"])
		r.Produce(1)
		r.Commit(members.Dependency, 6)
		r.AwaitHandled(0, 6)
	})
}

func TestResumingAtTheOldestNeedsNoResetInvalidOffsets(t *testing.T) {
	inEitherWriter(t, func(r *members.Cluster, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.Produce(20)
		r.Commit(members.Group, 2)
		r.Commit(members.Dependency, 20)
		require.NoError(r.T, r.DeleteRecords(members.Topic, 0, 10))
		join(members.FromNewest, func(c *sarama.Config) { c.Consumer.Group.ResetInvalidOffsets = false })
		r.AwaitHandled(10, 20)
		assert.EqualValues(r.T, 9, r.Log.Await(watermill.ErrorLogLevel, "Messages were deleted").Fields["last_lost"])
	})
}

// To the subscriber, a commit that is accepted and not applied looks like one that was overwritten at once.
func TestAFirstCommitThatIsOverwrittenIsMadeAgain(t *testing.T) {
	inEitherWriter(t, func(r *members.Cluster, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.Produce(5)
		r.Commit(members.Dependency, 5)
		r.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			return members.ReplyTo(request.(*kmsg.OffsetCommitRequest), sarama.ErrNoError), nil, true
		})
		join()
		r.AwaitHandled(0, 5)
	})
}

func TestTheWaitForTheFirstCommitShowsInTheStatus(t *testing.T) {
	inEitherWriter(t, func(r *members.Cluster, join func(...func(*sarama.Config)) func() watermark.Status) {
		r.Produce(5)
		r.Commit(members.Dependency, 5)
		allow := r.RefuseCommits(sarama.ErrGroupAuthorizationFailed)
		status := join()
		var holds []watermark.OwnHold
		rig.Until(r.T, "the status says why", func() bool {
			holds = status().OwnHolds
			return len(holds) == 1 && holds[0].Detail != "" && holds[0].Held.Offset == 0
		})
		assert.Equal(r.T, watermark.StateAwaitingOwnCommit, holds[0].State)
		assert.Equal(r.T, members.Topic, holds[0].Topic)
		assert.Equal(r.T, members.Group, holds[0].Held.ConsumerGroup)
		assert.Empty(r.T, r.Journal.Offsets(0))

		allow()
		r.AwaitHandled(0, 5)
		assert.Empty(r.T, status().OwnHolds)
	})
}

func TestANewGroupWithNoMessageYetHoldsNothing(t *testing.T) {
	inEitherWriter(t, func(r *members.Cluster, join func(...func(*sarama.Config)) func() watermark.Status) {
		status := join()
		rig.Until(r.T, "it has looked for its commit", func() bool { return len(r.Sent(kmsg.OffsetFetch)) >= 2 })
		rig.Until(r.T, "nothing is held", func() bool { return len(status().OwnHolds) == 0 })
	})
}

func TestCloseDoesNotWaitForAFrozenConnectionOfItsOwn(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := members.New(t, 1)
		require.NoError(t, r.MoveTopicPartition(members.Topic, 0, r.CoordinatorFor(members.Group))) // So sarama needs no new connection once it has its claim.
		r.Produce(1)
		var claimed, frozen atomic.Bool
		faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.ListOffsetsResponse) error {
			claimed.CompareAndSwap(false, call.ClientID == members.ClientID)
			return nil
		})
		faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.ApiVersionsResponse) error {
			if call.ClientID == members.ClientID && claimed.Load() {
				frozen.Store(true)
				<-t.Context().Done()
			}
			return nil
		})
		stop := r.Join(r.Gate(), r.Config())
		rig.Until(r.T, "a new connection is frozen", frozen.Load)
		began := time.Now()
		stop()
		assert.Less(t, time.Since(began), time.Second, "sarama's timeout is 30 s")
	})
}

// On sarama's connection each commit would wait for a fetch at the partition's end: 150 s in all.
func TestACommitAfterEachAckDoesNotQueueBehindFetches(t *testing.T) {
	t.Parallel()
	r := members.New(t, 1)
	require.NoError(t, r.MoveTopicPartition(members.Topic, 0, r.CoordinatorFor(members.Group)))
	r.Produce(300)
	r.Commit(members.Dependency, 300)
	r.Join(r.Gate(), r.Config(func(c *sarama.Config) {
		c.Consumer.Offsets.AutoCommit.Enable = false
		c.Consumer.MaxWaitTime = 500 * time.Millisecond
	}))
	r.AwaitHandled(0, 300)
	r.AwaitCommitted(300)
	assert.Greater(t, len(r.Sent(kmsg.OffsetCommit)), 300, "each ack still waits for its own commit")
}

func TestWithNoGroupWhatRetentionTookIsReported(t *testing.T) {
	t.Parallel()
	const backlog, oldestLeft = 1000, 990 // More than is read ahead.
	r := members.New(t, 1)
	for range backlog / 10 {
		r.ProduceTo(members.Topic, 10, make([]byte, 1000))
	}
	r.Commit(members.Dependency, 5)
	gate := r.Gate()
	config := r.Config(func(c *sarama.Config) { c.Consumer.Fetch.Default = 20_000 })
	config.ConsumerGroup = ""
	r.Join(gate, config)
	r.AwaitHandled(0, 5)

	require.NoError(t, r.DeleteRecords(members.Topic, 0, oldestLeft))
	r.Commit(members.Dependency, backlog)
	line := r.Log.Await(watermill.ErrorLogLevel, "Messages were deleted")
	assert.EqualValues(t, oldestLeft-1, line.Fields["last_lost"])
	assert.EqualValues(t, oldestLeft-line.Fields["first_lost"].(int64), gate.Status().Lost[0].Offsets)
	rig.Until(r.T, "what is left is handled", func() bool { return slices.Contains(r.Journal.Offsets(0), backlog-1) })
	assert.Equal(t, append(rig.Offsets(0, line.Fields["first_lost"].(int64)), rig.Offsets(oldestLeft, backlog)...), r.Journal.Offsets(0))
}

// inEitherProtocol runs a test on four partitions, with eager and with cooperative rebalancing, and sarama's timer on.
func inEitherProtocol(t *testing.T, test func(r *members.Cluster, join func(tune ...func(*sarama.Config)) *headgate.Gate)) {
	t.Parallel()
	for name, protocol := range map[string]func(*sarama.Config){"eager": func(*sarama.Config) {}, "cooperative": members.Cooperative} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := members.New(t, 4)
			test(r, func(tune ...func(*sarama.Config)) *headgate.Gate {
				gate := r.Gate()
				config := r.Config(append(tune, protocol)...)
				config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Interval = 100 * time.Millisecond
				r.Join(gate, config)
				return gate
			})
		})
	}
}

func TestSubscriberResumesAtTheOldestRecordLeft(t *testing.T) {
	inEitherProtocol(t, func(r *members.Cluster, join func(...func(*sarama.Config)) *headgate.Gate) {
		r.Produce(20)
		r.CommitEach(r.T, members.Group, members.Topic, 2, 10, 2, 10)
		for p := range r.Partitions {
			r.DeleteBelow(r.T, members.Topic, p, 10)
		}
		gate := join(members.FromNewest)
		rig.Until(r.T, "all are held at the oldest", func() bool { return members.HeldAt(gate, 10) == 4 })
		r.Commit(members.Dependency, 20)
		r.AwaitCommitted(20)
		r.AwaitHandled(10, 20)
	})
}

// So it is for a group that outlives its topic. Left there, the commit would skip the new records in the end.
func TestSubscriberLowersItsOwnCommitFromBeyondTheEnd(t *testing.T) {
	inEitherProtocol(t, func(r *members.Cluster, join func(...func(*sarama.Config)) *headgate.Gate) {
		r.Produce(20)
		r.Commit(members.Group, 500)
		r.Commit(members.Dependency, 0)
		first := join()
		rig.Until(r.T, "all are held at the oldest", func() bool { return members.HeldAt(first, 0) == 4 })
		r.AwaitCommitted(0)

		r.Produce(980)
		second := join()
		rig.Until(r.T, "each holds half", func() bool { return members.HeldAt(first, 0) == 2 && members.HeldAt(second, 0) == 2 })
		r.Commit(members.Dependency, 1000)
		r.AwaitCommitted(1000)
		r.AwaitHandled(0, 1000)
	})
}

func TestANewGroupThatWasIdleLosesNothingWhenItsCommitsAreRefused(t *testing.T) {
	t.Parallel()
	for name, prompt := range map[string]bool{"sarama": false, "prompt": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := members.New(t, 1)
			r.Produce(3)
			config := r.Config(members.FromNewest)
			if prompt {
				config = r.Prompt(config, 0)
			}
			stop := r.Join(r.Gate(), config)
			rig.Until(t, "it fetches", func() bool { return len(r.Sent(kmsg.Fetch)) > 0 })
			time.Sleep(2 * time.Second)

			allow := r.RefuseCommits(sarama.ErrOffsetsLoadInProgress)
			r.Produce(5)
			r.Commit(members.Dependency, 8)
			time.Sleep(time.Second)
			stop()
			allow()
			fetches := len(r.Sent(kmsg.Fetch))
			r.Join(r.Gate(), config)
			rig.Until(t, "it fetches again", func() bool { return len(r.Sent(kmsg.Fetch)) > fetches+1 })
			r.Produce(1)
			r.Commit(members.Dependency, 9)
			rig.Until(t, "the sixth is handled", func() bool { return slices.Contains(r.Journal.Offsets(0), 8) })
			assert.Equal(t, rig.Offsets(3, 9), slices.Compact(slices.Sorted(slices.Values(r.Journal.Offsets(0)))))
		})
	}
}

// Without that commit, what retention deletes before the group's return could not be told from what it never had.
func TestAnIdleGroupFromTheOldestCommitsThatAndLaterCountsItsLoss(t *testing.T) {
	t.Parallel()
	r := members.New(t, 2)
	r.Produce(4)
	r.DeleteBelow(t, members.Topic, 0, 4)
	r.DeleteBelow(t, members.Topic, 1, 4)
	gate := r.Gate()
	stop := r.Join(gate, r.Config())
	r.AwaitCommitted(4)
	assert.Equal(t, []watermark.Lost{{Topic: members.Topic, ConsumerGroup: members.Group}}, gate.Status().Lost)
	stop()

	r.Produce(10)
	r.DeleteBelow(t, members.Topic, 0, 7)
	r.DeleteBelow(t, members.Topic, 1, 14)
	allow := r.RefuseCommits(sarama.ErrOffsetsLoadInProgress)
	for attempt := 1; attempt <= 2; attempt++ { // The second finds the same loss.
		stop = r.Join(gate, r.Config())
		rig.Until(t, "both are logged", func() bool { return len(r.Log.Lines(watermill.ErrorLogLevel, "Messages were deleted")) == 2*attempt })
		assert.Equal(t, []watermark.Lost{{Topic: members.Topic, ConsumerGroup: members.Group, Offsets: 13}}, gate.Status().Lost)
		stop()
	}
	allow()
}

func TestASessionsPartitionsStartTogether(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const partitions = 200
		r := members.New(t, partitions)
		r.Produce(1)
		r.Commit(members.Dependency, 1)
		r.Join(r.Gate(), r.Config())
		r.AwaitHandled(0, 1)
		// sarama itself reads one commit and two offsets for each partition.
		assert.Len(t, r.Sent(kmsg.OffsetFetch), partitions+2)
		assert.Len(t, r.Sent(kmsg.OffsetCommit), 1)
		assert.Len(t, r.Sent(kmsg.ListOffsets), 2*partitions+2*len(r.Brokers))
	})
}

// The start that was committed lies past a message that sarama has fetched already.
func TestTheStartIsLoweredToAFirstMessageBelowIt(t *testing.T) {
	t.Parallel()
	r := members.New(t, 1)
	r.Produce(5)
	fetched := make(chan struct{})
	once := sync.OnceFunc(func() {
		assert.NoError(t, r.DeleteRecords(members.Topic, 0, 3))
		close(fetched)
	})
	faulty.OnReply(r.Cluster, func(faulty.Call, *kmsg.FetchResponse) error { once(); return nil })
	faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
		if call.ClientID == members.ClientID && len(r.Sent(kmsg.OffsetFetch)) > 1 { // The first is sarama's.
			<-fetched
		}
		return nil
	})
	gate := r.Gate()
	r.Join(gate, r.Config())
	rig.Until(t, "the first message is held", func() bool { return members.HeldAt(gate, 0) == 1 })
	assert.Equal(t, r.Each(0), r.Committed(members.Topic))
	assert.EqualValues(t, 3, r.Sent(kmsg.OffsetCommit)[0].Request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Offset)
}
