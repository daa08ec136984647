package watermark_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAFallInTheFirstStageVoidsOnlyItsOwnPartition(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		first, last := b.stage(2, 5), b.stage(1, 20)
		watch := b.watchOn(dependencyOn(first, last))
		steady, fallen := b.cursor(watch, first.Topic, 0), b.cursor(watch, first.Topic, 1)
		b.deliver(steady, 0).Passes()
		b.deliver(fallen, 0).Passes()

		// The last stage is short of any target that is taken from now on.
		b.Produce(t, last.Topic, 0, 5)
		b.commit(first, 1, 4)
		b.shows(watch, 1, watermark.StateRewound, first)
		held := b.deliver(fallen, 4)
		b.deliver(steady, 4).Passes()
		require.Eventually(t, func() bool { return standingOn(watch, 1).Holding }, rig.Patience, rig.Tick)
		b.shows(watch, 1, watermark.StateRewound, first)

		// The first stage has handled the message again, and may have written more.
		b.commit(first, 1, 5)
		b.shows(watch, 1, watermark.StateBehind, last)
		held.StaysFor(500 * time.Millisecond)
		b.commit(last, 0, 25)
		held.Passes()
	})
}

func TestACommitThatKeepsFallingStopsNoOtherPartition(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		first, last := b.stage(2, 5), b.stage(1, 20)
		watch := b.watchOn(dependencyOn(first, last))
		b.deliver(b.cursor(watch, first.Topic, 0), 0).Passes()
		b.deliver(b.cursor(watch, first.Topic, 1), 10) // It keeps the readings of partition 1 quick.

		// In each turn partition 1 flips, and the last stage stays three turns behind its topic.
		const behind = 3
		turns := int64(0)
		turn := func() {
			turns++
			b.Produce(t, last.Topic, 0, 1)
			b.commit(last, 0, 20+max(turns-behind, 0))
			b.commit(first, 1, 5-turns%2)
			time.Sleep(400 * time.Millisecond)
		}
		turn()
		b.commit(first, 0, 10)
		// One was passed long ago, and one is passed amid the falls.
		for _, offset := range []int64{4, 9} {
			call := b.deliver(b.cursor(watch, first.Topic, 0), offset)
			for deadline := time.Now().Add(rig.Patience); !call.HasEnded(); turn() {
				require.True(t, time.Now().Before(deadline), "offset %d is held by %s", offset, standingOn(watch, 0))
			}
			call.Passes()
		}
	})
}

func TestAnIdleChainShowsTheStageThatIsShort(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		first, middle, last := b.stage(1, 20), b.stage(2, 20), b.stage(1, 3)
		b.commit(middle, 1, 7)
		watch := b.watchOn(dependencyOn(first, middle, last))

		standing := b.shows(watch, 0, watermark.StateBehind, middle)
		assert.False(t, standing.Holding)
		assert.EqualValues(t, 1, standing.Partition)
		assert.EqualValues(t, 7, standing.Committed)
		b.commit(middle, 1, 20)
		b.shows(watch, 0, watermark.StateBehind, last)

		b.commit(last, 0, 20)
		require.Eventually(t, func() bool {
			s := standingOn(watch, 0)
			return s.State == watermark.StateClear && s.Watermark == 20
		}, rig.Patience, rig.Tick)

		b.commit(last, 0, 10)
		b.shows(watch, 0, watermark.StateRewound, last)
	})
}
