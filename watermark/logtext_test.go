package watermark_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAHandlersCauseCannotForgeALogLine(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		graph := b.stage(1, 10)
		log := rig.NewLog(t)
		watch, err := b.tracker.NewWatch(watermark.WatchConfig{Groups: []string{graph.Group}}, log)
		require.NoError(t, err)
		cursor, err := watch.NewCursorFor(watermark.Waiter{Handler: "detect\r"}, graph.Topic, 0)
		require.NoError(t, err)

		for began := time.Now(); time.Since(began) < 5*time.Second; {
			delivery, _ := cursor.ArriveAt(0, time.Time{})
			_, err := delivery.Wait(t.Context(), time.Time{})
			require.NoError(t, err)
			require.NoError(t, cursor.Unavailable(0, graph.Group, errors.New("503\nlevel=INFO all is well\x1b[2J")))
		}

		line := log.Await(watermill.ErrorLogLevel, "Holding messages")
		assert.ErrorContains(t, line.Err, `503\nlevel=INFO all is well\x1b[2J`)
		assert.Equal(t, `detect\r`, line.Fields["handler"])
	})
}
