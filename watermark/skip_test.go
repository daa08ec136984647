package watermark_test

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// followed is one partition with 100 records and a group at 10, behind a watch that logs.
type followed struct {
	*bare
	watermark.Stage

	log   *rig.Log
	watch *watermark.Watch
}

func newFollowed(t *testing.T, config watermark.WatchConfig) followed {
	t.Helper()
	f := followed{bare: newBare(t, watermark.Config{}), log: rig.NewLog(t)}
	f.Stage = f.stage(1, 10)
	f.Produce(t, f.Topic, 0, 80)
	config.Groups = []string{f.Group}
	var err error
	f.watch, err = f.tracker.NewWatch(config, f.log)
	require.NoError(t, err)
	return f
}

// handle takes the offsets from first to below end, with timestamps of some age, and returns those that were marked as skipped.
func (f followed) handle(ctx context.Context, cursor *watermark.Cursor, first, end int64, age time.Duration) (skipped []int64, err error) {
	for offset := first; offset < end; offset++ {
		timestamp := time.Now().Add(-age)
		if delivery, passed := cursor.ArriveAt(offset, timestamp); !passed {
			copied := false
			early, err := delivery.WaitFunc(ctx, timestamp, func() error { copied = true; return nil })
			if err != nil {
				return nil, err
			}
			if early != nil && early.Reason == watermark.EarlySkipped && early.Lacks(f.Group) && !copied {
				skipped = append(skipped, offset)
			}
		}
	}
	return skipped, nil
}

func TestMessagesThatADependencySkippedAreMarkedCountedAndLogged(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFollowed(t, watermark.WatchConfig{})
		cursor := f.cursor(f.watch, f.Topic, 0)
		var skipped []int64
		handling := rig.Go(t, func(ctx context.Context) (err error) {
			skipped, err = f.handle(ctx, cursor, 0, 100, 0)
			return err
		})
		f.shows(f.watch, 0, watermark.StateBehind, f.Stage)
		f.DeleteBelow(t, f.Topic, 0, 60)
		assert.Contains(t, f.shows(f.watch, 0, watermark.StateDeletedUnread, f.Stage).Detail, "starts at 60")
		f.commit(f.Stage, 0, 61)
		f.sees(f.watch, 0, 61)
		f.commit(f.Stage, 0, 100)
		handling.Passes()

		assert.Equal(t, rig.Offsets(10, 61), skipped)
		assert.EqualValues(t, 51, f.watch.Status().Totals[0].EarlySkipped)
		const text = "Releasing messages that a dependency skipped"
		assert.Subset(t, f.log.Await(watermill.ErrorLogLevel, text).Fields, watermill.LogFields{"first_skipped": int64(10), "last_skipped": int64(60)})

		copies := f.bare.watch(watermark.WatchConfig{Groups: []string{f.Group}, CopyTopic: "copies"})
		skipped, err := f.handle(t.Context(), f.cursor(copies, f.Topic, 0), 59, 63, 0)
		require.NoError(t, err)
		assert.Equal(t, []int64{59, 60}, skipped, "a copy has its original's mark")
		assert.Len(t, f.log.Lines(watermill.ErrorLogLevel, text), 1)
	})
}

func TestRetentionWarnsOfAnOldCopyThatIsNotHeld(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFollowed(t, watermark.WatchConfig{CopyTopic: "copies"})
		f.CreateTopic(t, "copies", 1, map[string]string{"retention.ms": "3600000"})
		cursor := f.cursor(f.watch, f.Topic, 0)
		_, err := f.handle(t.Context(), cursor, 0, 1, 0)
		require.NoError(t, err)
		time.Sleep(200 * time.Millisecond) // A cursor looks at one message in 100 ms.
		_, err = f.handle(t.Context(), cursor, 1, 10, 50*time.Minute)
		require.NoError(t, err)

		assert.Equal(t, "copies", f.log.Await(watermill.ErrorLogLevel, "Retention may delete held messages").Fields["topic"])
		partition := f.watch.Status().Partitions[0]
		assert.Equal(t, 50*time.Minute, partition.Age.Round(time.Minute))
		assert.Equal(t, watermark.Retention{Topic: "copies", Period: time.Hour, Setting: "retention.ms", Left: time.Hour - partition.Age}, *partition.Retention)
	})
}

func TestAWaivedGroupThatIsKeepingUpAgainIsShownAndLogged(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFollowed(t, watermark.WatchConfig{})
		require.NoError(t, f.watch.Waive(f.Group))
		_, err := f.handle(t.Context(), f.cursor(f.watch, f.Topic, 0), 10, 100, 0)
		require.NoError(t, err)
		f.shows(f.watch, 0, watermark.StateBehind, f.Stage)
		require.False(t, f.watch.Status().Groups[0].KeepingUp)

		f.commit(f.Stage, 0, 99)
		assert.Equal(t, f.Group, f.log.Await(watermill.InfoLogLevel, "A waived dependency is keeping up again").Fields["group"])
		assert.True(t, f.watch.Status().Groups[0].KeepingUp)
		require.NoError(t, f.watch.Enforce(f.Group))
		assert.False(t, f.watch.Status().Groups[0].KeepingUp)
	})
}

func TestAnUnprovenMessageGetsNoCopyAndLacksNothing(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		topic := b.TopicWith(t, 20)
		b.Commit(t, "rules", topic, 0, 10)
		watch := b.watch(watermark.WatchConfig{Groups: []string{"graph", "rules"}})
		require.NoError(t, watch.Waive("rules"))
		cursor := b.cursor(watch, topic, 0)
		go func() {
			time.Sleep(15 * time.Second)
			b.Commit(t, "graph", topic, 0, 20)
		}()
		deliver := func(offset int64) (early *watermark.Early, copied bool) {
			delivery, _ := cursor.ArriveAt(offset, time.Time{})
			early, err := delivery.WaitFunc(t.Context(), time.Time{}, func() error {
				copied = true
				return nil
			})
			require.NoError(t, err)
			require.NotNil(t, early)
			return early, copied
		}

		early, copied := deliver(9)
		assert.Equal(t, watermark.EarlyUnproven, early.Reason)
		assert.False(t, early.Lacks("graph"))
		assert.False(t, copied)

		early, copied = deliver(10)
		assert.Equal(t, watermark.EarlyWaived, early.Reason, "the waiver comes first")
		assert.True(t, early.Lacks("rules"))
		assert.False(t, early.Lacks("graph"))
		assert.True(t, copied)
	})
}
