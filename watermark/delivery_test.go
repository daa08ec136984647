package watermark_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAMessageThatWaitFuncRefusesHasNotGoneEarly(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		_, tracker, d := committed(t)
		watch, err := tracker.NewWatch(watermark.WatchConfig{Groups: []string{d.Group}, Waived: []string{d.Group}}, nil)
		require.NoError(t, err)
		cursor, err := watch.NewCursorFor(watermark.Waiter{}, d.Topic, 0)
		require.NoError(t, err)
		delivery, _ := cursor.ArriveAt(7, time.Time{})

		refused := errors.New("refused")
		_, err = delivery.WaitFunc(t.Context(), time.Time{}, func() error { return refused })
		require.ErrorIs(t, err, refused)
		require.ErrorIs(t, err, watermark.ErrHeld)
		status := watch.Status()
		require.False(t, status.Partitions[0].Dependencies[0].Overtaken)
		require.Zero(t, status.Totals[0].EarlyWaived)

		early, err := delivery.WaitFunc(t.Context(), time.Time{}, func() error { return nil })
		require.NoError(t, err)
		require.True(t, early.Behind[0].Overtaken)
		status = watch.Status()
		require.True(t, status.Partitions[0].Dependencies[0].Overtaken)
		require.EqualValues(t, 1, status.Totals[0].EarlyWaived)
	})
}
