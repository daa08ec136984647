package watermark_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// claim has a message wait at a new cursor, as after a rebalance. The function that it returns gives the message up.
func (b *bare) claim(watch *watermark.Watch, topic string, offset int64, written time.Time) (revoke func()) {
	cursor := b.cursor(watch, topic, 0)
	ctx, cancel := context.WithCancel(b.t.Context())
	delivery, _ := cursor.ArriveAt(offset, written)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = delivery.Wait(ctx, written)
	}()
	return func() {
		cancel()
		<-ended
		cursor.Close()
	}
}

func TestAStallLastsThroughRebalances(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		graph := b.stage(1, 4)
		watch := b.watchOn(dependencyOn(graph))
		b.sees(watch, 0, 4)
		b.commit(graph, 0, 5)
		written := time.Now()

		for held := 10 * time.Second; held <= time.Minute; held += 10 * time.Second {
			revoke := b.claim(watch, graph.Topic, 5, written)
			time.Sleep(10 * time.Second)
			standing := standingOn(watch, 0)
			revoke()
			if held < 35*time.Second {
				require.Equal(t, watermark.StateBehind, standing.State, held)
				require.Zero(t, standing.StalledFor)
			} else {
				require.Equal(t, watermark.StateStalled, standing.State, held)
				require.InDelta(t, held.Seconds(), standing.StalledFor.Seconds(), 2)
			}
		}
	})
}

func TestAStallIsFoundAgainSoonAfterARestart(t *testing.T) {
	for name, chained := range map[string]bool{"a group": false, "the last stage of a chain": true} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				b := newBare(t, watermark.Config{})
				graph := b.stage(1, 5)
				dependency := dependencyOn(graph)
				if chained {
					dependency = dependencyOn(b.stage(1, 20), graph)
				}
				watch := b.watchOn(dependency)
				defer b.claim(watch, dependency.Topic, 5, time.Now().Add(-230*time.Second))()

				time.Sleep(8 * time.Second)
				standing := standingOn(watch, 0)
				assert.Equal(t, graph, standing.Stage)
				assert.Equal(t, watermark.StateStalled, standing.State)
				assert.Equal(t, 238*time.Second, standing.StalledFor.Round(time.Second))
			})
		})
	}
}

func TestAnOldBacklogThatIsDrainingIsNoStall(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		graph := b.stage(1, 0)
		watch := b.watchOn(dependencyOn(graph))
		defer b.claim(watch, graph.Topic, 19, time.Now().Add(-time.Hour))()

		// The first commit comes after Java's default interval, and the later ones after that of Kafka Streams.
		for i, seconds := range []int{5, 30, 30, 30} {
			for range seconds {
				time.Sleep(time.Second)
				require.Equal(t, watermark.StateBehind, standingOn(watch, 0).State)
			}
			b.commit(graph, 0, int64(i+1))
		}
	})
}

func TestAGroupThatHadNothingToReadIsNotStalledByARecordWithAnOldTimestamp(t *testing.T) {
	for name, committed := range map[string]int64{"at the end": 20, "before a final transaction marker": 19} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				b := newBare(t, watermark.Config{})
				graph := b.stage(1, committed)
				watch := b.watchOn(dependencyOn(graph))
				time.Sleep(time.Minute)
				b.Produce(t, graph.Topic, 0, 1)
				defer b.claim(watch, graph.Topic, 20, time.Now().Add(-time.Hour))()

				time.Sleep(30 * time.Second)
				assert.Equal(t, watermark.StateBehind, standingOn(watch, 0).State)
				time.Sleep(10 * time.Second)
				assert.Equal(t, watermark.StateStalled, standingOn(watch, 0).State)
			})
		})
	}
}
