package watermark_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// A leader that has just been deposed gives an old end, with no error.
func TestOneLowEndDoesNotCondemnATrueCommit(t *testing.T) {
	t.Parallel()
	for name, flowing := range map[string]bool{"at the start": false, "later": true} {
		rig.Case(t, name, func(t *testing.T) {
			b := newBare(t, watermark.Config{})
			s := b.stage(1, 20)
			watch := b.watch(watermark.WatchConfig{Groups: []string{s.Group}})
			if flowing {
				b.deliver(b.cursor(watch, s.Topic, 0), 0).Passes()
			}
			lowered := rig.Once(t, b.Faulty, func(reply *kmsg.ListOffsetsResponse) error {
				reply.Topics[0].Partitions[0].Offset = 3
				return nil
			})
			first := b.deliver(b.cursor(watch, s.Topic, 0), 18)
			lowered()
			first.Passes()
			b.deliver(b.cursor(watch, s.Topic, 0), 19).Passes()
			b.shows(watch, 0, watermark.StateClear, s)
		})
	}
}

func TestACommitThatCannotBeCheckedIsBelievedForTwoSeconds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		err   *kerr.Error // Nil for no reply at all.
		state watermark.State
	}{
		"the leader has no end": {kerr.OffsetNotAvailable, watermark.StateUnreachable},
		"the end is denied":     {kerr.TopicAuthorizationFailed, watermark.StateNotAuthorized},
		"the leader is silent":  {nil, watermark.StateUnreachable},
	} {
		rig.Case(t, name, func(t *testing.T) {
			b := newBare(t, watermark.Config{})
			s := b.stage(1, 20)
			watch := b.watchOn(dependencyOn(s))
			cursor := b.cursor(watch, s.Topic, 0)
			b.deliver(cursor, 19).Passes()

			broken, mend := context.WithCancel(t.Context())
			defer mend()
			rig.OnTrackerReply(b.Faulty, func(_ faulty.Call, reply *kmsg.ListOffsetsResponse) error {
				if c.err == nil {
					<-broken.Done()
				} else if broken.Err() == nil {
					reply.Topics[0].Partitions[0].ErrorCode = c.err.Code
				}
				return nil
			})
			// A commit that keeps moving gains no time by it.
			for end := int64(25); end <= 40; end += 5 {
				b.Produce(t, s.Topic, 0, 5)
				b.commit(s, 0, end)
				b.sees(watch, 0, end)
				time.Sleep(rig.Promptly / 3)
			}
			held := b.deliver(cursor, 39)
			held.StaysFor(300 * time.Millisecond)
			assert.NotEmpty(t, b.shows(watch, 0, c.state, s).Detail)
			_ = held.GiveUp()
			b.shows(watch, 0, c.state, s) // With nothing held, too.

			mend()
			b.deliver(cursor, 39).Passes()
			b.shows(watch, 0, watermark.StateClear, s)
		})
	}
}

// Brokers before Kafka 2.8 give no topic ID, so in an upgrade some give one and some don't.
func TestAZeroTopicIDIsNoReplacement(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		s := b.stage(1, 5)
		var described atomic.Int32
		rig.OnTrackerReply(b.Faulty, func(_ faulty.Call, reply *kmsg.MetadataResponse) error {
			if len(reply.Topics) > 0 && described.Add(1)%2 == 1 {
				reply.Topics[0].TopicID = [16]byte{}
			}
			return nil
		})
		watch := b.watchOn(dependencyOn(s))
		cursor := b.cursor(watch, s.Topic, 0)
		held := b.deliver(cursor, 5)
		require.Eventually(t, func() bool { return described.Load() > 4 }, rig.Patience, rig.Tick)
		select {
		case <-cursor.Replaced():
			require.FailNow(t, "the topic was taken for a new one")
		default:
		}
		b.commit(s, 0, 6)
		held.Passes()

		// Two real IDs still differ, with a zero one between them.
		b.DeleteTopic(t, s.Topic)
		b.CreateTopic(t, s.Topic, 1, nil)
		select {
		case <-cursor.Replaced():
		case <-time.After(rig.Patience):
			require.FailNow(t, "the new topic was taken for the old one")
		}
	})
}

func TestAMessageOfARecreatedTopicIsHeldUntilARestart(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		s := b.stage(1, 5)
		watch := b.watchOn(dependencyOn(s))
		old := b.deliver(b.cursor(watch, s.Topic, 0), 5)
		b.shows(watch, 0, watermark.StateBehind, s)

		b.DeleteTopic(t, s.Topic)
		b.CreateTopic(t, s.Topic, 1, nil)
		standing := b.shows(watch, 0, watermark.StateTopicReplaced, s)
		assert.True(t, standing.Holding)
		assert.Contains(t, strings.ToLower(standing.Detail), "restart")

		// The new topic's commits release its own messages, and say nothing of the old one's.
		b.Produce(t, s.Topic, 0, 10)
		b.commit(s, 0, 10)
		b.deliver(b.cursor(watch, s.Topic, 0), 9).Passes()
		old.StaysFor(500 * time.Millisecond)
		assert.ErrorContains(t, old.GiveUp(), string(watermark.StateTopicReplaced))
	})
}

func TestANameThatKafkaCannotHaveFailsOnlyItsOwnWait(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		s, huge := b.stage(1, 5), strings.Repeat("x", 40_000)
		for _, d := range []watermark.Dependency{
			{Topic: huge, Group: s.Group},
			{Topic: s.Topic, Origin: huge, Group: s.Group},
			dependencyOn(s, watermark.Stage{Topic: huge, Group: s.Group}),
		} {
			ctx, cancel := context.WithTimeout(t.Context(), rig.Promptly)
			err := b.tracker.Wait(ctx, watermark.Position{Topic: d.Topic}, d)
			cancel()
			assert.ErrorIs(t, err, watermark.ErrHeld)
			assert.NotErrorIs(t, err, context.DeadlineExceeded, "it was not refused")
		}
		hugeGroup := b.wait(watermark.Dependency{Topic: s.Topic, Group: huge}, 0, 0)

		other := b.stage(1, 5)
		watch := b.watchOn(dependencyOn(other))
		b.deliver(b.cursor(watch, other.Topic, 0), 4).Passes()
		b.wait(dependencyOn(s), 0, 4).Passes()
		time.Sleep(rig.Promptly)
		b.commit(s, 0, 6)
		b.wait(dependencyOn(s), 0, 5).Passes()
		assert.Zero(t, watch.Status().Groups[0].Errors)
		_ = hugeGroup.GiveUp()
	})
}
