package watermark_test

import (
	"context"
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

func (b *bare) catchUp(d watermark.Dependency) *rig.Call {
	return rig.Go(b.t, func(ctx context.Context) error { return b.tracker.CatchUp(ctx, d) })
}

func TestCatchUpDoesNotShareAnEndThatWasAskedForBeforeIt(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		s := b.stage(1, 20)
		kept, letGo := context.WithCancel(t.Context())
		defer letGo()
		asked := rig.Once(t, b.Faulty, func(*kmsg.ListOffsetsResponse) error {
			<-kept.Done()
			return nil
		})
		// Whichever request comes first, no other reply overtakes it.
		rig.OnTrackerReply(b.Faulty, func(faulty.Call, *kmsg.ListOffsetsResponse) error {
			<-kept.Done()
			return nil
		})
		earlier := b.catchUp(dependencyOn(s))
		asked()
		earlier.StaysFor(200 * time.Millisecond)

		b.Produce(t, s.Topic, 0, 1)
		later := b.catchUp(dependencyOn(s))
		later.StaysFor(200 * time.Millisecond)
		letGo()
		later.StaysFor(time.Second)
		b.commit(s, 0, 21)
		earlier.Passes()
		later.Passes()
	})
}

func TestCatchUpHoldsWhileOneEndCannotBeRead(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		s := b.stage(3, 20)
		b.catchUp(dependencyOn(s)).Passes()

		mend := rig.OnTrackerReply(b.Faulty, func(_ faulty.Call, reply *kmsg.ListOffsetsResponse) error {
			for i, partition := range reply.Topics[0].Partitions {
				if partition.Partition == 1 {
					reply.Topics[0].Partitions[i].ErrorCode = kerr.OffsetNotAvailable.Code
				}
			}
			return nil
		})
		call := b.catchUp(dependencyOn(s))
		call.StaysFor(time.Second)
		mend()
		call.Passes()
	})
}

func TestCallersOfCatchUpShareRequestsAndLeaveNoneBehind(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const callers, limit = 300, 10
		b := newBare(t, watermark.Config{MaxReadsPerSecond: limit})
		s, abandoned, next := b.stage(1, 19), b.stage(1, 20), b.stage(1, 3)

		start := time.Now()
		var calls []*rig.Call
		for range callers {
			calls = append(calls, b.catchUp(dependencyOn(s)))
			time.Sleep(2 * time.Millisecond)
		}
		b.commit(s, 0, 20)
		for _, call := range calls {
			call.Passes()
		}
		sent := rig.TrafficSince(b.Faulty, start)
		assert.LessOrEqual(t, float64(sent.ByKind()["OffsetFetch"]), limit*(sent.Seconds+1), sent)
		// Each reading may come with a list of partitions from two brokers, their ends and starts, and a look at the tail.
		assert.LessOrEqual(t, float64(len(sent.Calls)), 10+6*limit*(sent.Seconds+1), sent)

		call := b.catchUp(dependencyOn(abandoned, next))
		call.StaysFor(500 * time.Millisecond)
		require.ErrorIs(t, call.GiveUp(), context.Canceled)
		rig.StopsAsking(b.t, b.Faulty, s.Topic, s.Group, abandoned.Topic, abandoned.Group, next.Topic, next.Group)
	})
}
