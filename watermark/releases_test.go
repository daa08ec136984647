package watermark_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestEachDeliveryThatGoesIsCountedOnce(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		graph := b.stage(1, 10)
		watch := b.watchOn(dependencyOn(graph))
		cursor := b.cursor(watch, graph.Topic, 0)
		counted := func(want uint64, what string) {
			t.Helper()
			assert.Equal(t, []watermark.Releases{{Topic: graph.Topic, Deliveries: want}}, watch.Status().Releases, what)
		}
		wait := func(delivery *watermark.Delivery) {
			t.Helper()
			_, err := delivery.Wait(t.Context(), time.Time{})
			require.NoError(t, err)
		}
		counted(0, "before the first")

		held, passed := cursor.ArriveAt(0, time.Time{})
		require.False(t, passed)
		counted(0, "while it is held")
		wait(&held)
		wait(&held)
		counted(1, "one that was held, and judged again")

		prompt, passed := cursor.ArriveAt(1, time.Time{})
		require.True(t, passed)
		counted(2, "one that passed at once")
		wait(&prompt)
		counted(2, "and was judged again")

		require.True(t, cursor.Pass(2))
		require.False(t, cursor.Pass(10))
		counted(3, "one that passed on the cursor's last verdict")

		b.claim(watch, graph.Topic, 10, time.Time{})()
		counted(3, "one that was given up")

		require.NoError(t, watch.Waive(graph.Group))
		early, _ := cursor.ArriveAt(10, time.Time{})
		wait(&early)
		counted(4, "one that went early")

		cursor.Close()
		cursor.Close()
		time.Sleep(time.Second)
		counted(4, "after the partition has gone to another instance")
	})
}
