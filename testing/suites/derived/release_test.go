package derived_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAnEmptyPartitionNeedsNoCommit(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		c := newChain(t, 3)
		c.Produce(t, c.edges, 1, 2)
		c.extracted()
		c.graphed(1, 1)
		d := c.start(f)
		blocker := d.holds(hold{0, watermark.StateBehind, c.last(), 1})
		require.Equal(t, [2]int64{1, 2}, [2]int64{blocker.Committed, blocker.Needed})

		c.graphed(1, 2)
		d.released(1)
	})
}

func TestARecordThatProducedNothingIsReleased(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		c := newChain(t, 2)
		c.Produce(t, c.payments, 0, 1)
		d := c.start(f)
		d.explains(hold{0, watermark.StateNeverCommitted, c.first(), 0})

		c.Commit(t, c.extractor, c.payments, 0, 1)
		d.released(1) // The graph has no commit at all.
	})
}

func TestMarkersAndAbortedRecordsNeedNoCommit(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		c := newChain(t, 3)
		c.Begin(c.t).Write(c.edges, 0, 2, nil).Write(c.edges, 1, 2, nil).End(kgo.TryCommit)
		c.AwaitEnd(c.t, c.edges, 1, 3)
		c.Begin(c.t).Write(c.edges, 1, 4, nil).Write(c.edges, 2, 4, nil).End(kgo.TryAbort)
		ends := []int64{3, 8, 5}
		for p, end := range ends {
			c.AwaitEnd(c.t, c.edges, int32(p), end)
		}
		c.extracted()
		c.graphed(0, 2)
		c.graphed(1, 1)
		d := c.start(f)
		d.holds(hold{0, watermark.StateBehind, c.last(), 1})
		c.graphed(1, 2)
		d.released(1)

		for p, end := range ends {
			c.DeleteBelow(c.t, c.edges, int32(p), end)
		}
		c.extracted()
		d.released(2)

		// A new tracker has no proof of what was there.
		restarted := c.start(f)
		restarted.explains(hold{0, watermark.StateDeletedUnread, c.last(), 0})
		for p, end := range ends {
			c.graphed(int32(p), end)
		}
		restarted.released(2)
	})
}

func TestTheLastStageMayCommitLessOftenThanMaxAge(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, f rig.Form) {
		const maxAge = 2 * time.Second
		c := newChain(t, 1)
		tracker := rig.Tracker(t, watermark.Config{Brokers: c.Brokers(), MaxAge: maxAge}, nil)
		c.Produce(t, c.edges, 0, 1)
		c.extracted()
		c.graphed(0, 0)
		d := c.detect(f, tracker, nil, c.dependency())
		d.holds(hold{0, watermark.StateBehind, c.last(), 0})

		// The end moves on meanwhile, and the graph's commit never reaches it.
		for range 3 {
			c.Produce(t, c.edges, 0, 1)
			c.extracted()
			time.Sleep(maxAge / 2)
		}
		c.graphed(0, 1)
		d.released(1)
		d.holds(hold{1, watermark.StateBehind, c.last(), 0})
	})
}
