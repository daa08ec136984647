package watermark_test

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAGroupThatIsReportedUnavailableHoldsUntilATryWorks(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b, log := newBare(t, watermark.Config{}), rig.NewLog(t)
		s := b.stage(1, 20)
		watch, err := b.tracker.NewWatch(watermark.WatchConfig{Groups: []string{s.Group}}, log)
		require.NoError(t, err)
		cursor, err := watch.NewCursorFor(watermark.Waiter{Handler: "detect"}, s.Topic, 0)
		require.NoError(t, err)
		deliver := func(offset int64) (early *watermark.Early) {
			if delivery, passed := cursor.ArriveAt(offset, time.Time{}); !passed {
				early, err = delivery.Wait(t.Context(), time.Time{})
				require.NoError(t, err)
			}
			return early
		}

		require.Nil(t, deliver(0))
		var held watermark.HeldMessage
		began := time.Now()
		for range 5 {
			require.NoError(t, cursor.Unavailable(0, s.Group, errors.New("connection refused")))
			require.Nil(t, deliver(0))
			standing := standingOn(watch, 0)
			held = cmp.Or(held, standing.Held)
			require.Equal(t, watermark.StateUnavailable, standing.State)
			require.Equal(t, "connection refused", standing.Detail)
			require.True(t, standing.Holding)
			require.Equal(t, held, standing.Held, "one hold, tries included")
		}
		assert.Greater(t, time.Since(began), 2400*time.Millisecond)
		assert.Subset(t, log.Await(watermill.ErrorLogLevel, "Holding messages").Fields, watermill.LogFields{"state": "unavailable", "handler": "detect"})

		require.NoError(t, watch.Waive(s.Group))
		require.NoError(t, cursor.Unavailable(0, s.Group, nil))
		early := deliver(0)
		require.Equal(t, watermark.EarlyWaived, early.Reason)
		assert.True(t, early.Lacks(s.Group))
		assert.False(t, early.Lacks("another"))
		assert.EqualValues(t, 1, watch.Status().Totals[0].EarlyWaived)

		require.NoError(t, watch.Enforce(s.Group))
		require.Nil(t, deliver(1))
		cursor.Acked(1)
		assert.Equal(t, watermark.StateClear, standingOn(watch, 0).State)
	})
}
