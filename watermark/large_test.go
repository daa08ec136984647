package watermark_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func longChain(stages int) watermark.Dependency {
	d := watermark.Dependency{Topic: "missing", Group: "graph"}
	for i := range stages - 1 {
		d.Then = append(d.Then, watermark.Stage{Topic: fmt.Sprint("missing-", i), Group: fmt.Sprint("group-", i)})
	}
	return d
}

// It counts the bytes that are allocated, so it doesn't run beside the others.
func TestWorkGrowsNoFasterThanWhatIsWatched(t *testing.T) {
	for name, dependencies := range map[string]func(n int) []watermark.Dependency{
		"a long chain": func(n int) []watermark.Dependency { return []watermark.Dependency{longChain(n)} },
		"many groups": func(n int) (all []watermark.Dependency) {
			for _, s := range longChain(n + 1).Then {
				all = append(all, watermark.Dependency{Topic: "missing", Group: s.Group})
			}
			return all
		},
	} {
		allocated := func(n int) uint64 {
			tracker, log := rig.Tracker(t, watermark.Config{Brokers: rig.New(t).Brokers()}, nil), &counter{}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			watch, err := tracker.NewWatch(watermark.WatchConfig{Dependencies: dependencies(n)}, log)
			require.NoError(t, err)
			topics := int64(len(dependencies(n)[0].Groups()))
			rig.Until(t, "the missing topics are logged", func() bool { return log.lines.Load() >= topics })
			require.Equal(t, watermark.StateTopicMissing, watch.Status().Partitions[0].Dependencies[0].State)
			require.NoError(t, tracker.Close())
			runtime.ReadMemStats(&after)
			assert.Less(t, log.longest.Load(), int64(1000), name)
			return after.TotalAlloc - before.TotalAlloc
		}
		assert.Less(t, allocated(1200), 16*allocated(150), "%s, eight times the size", name)
	}
}

// counter counts the errors that are logged, and measures the longest.
type counter struct {
	watermill.NopLogger

	lines, longest atomic.Int64
}

func (c *counter) With(watermill.LogFields) watermill.LoggerAdapter { return c }

func (c *counter) Error(text string, err error, fields watermill.LogFields) {
	c.longest.Store(max(c.longest.Load(), int64(len(fmt.Sprint(text, err, fields)))))
	c.lines.Add(1)
}

func TestErrorsAreShortHoweverLongTheInput(t *testing.T) {
	t.Parallel()
	huge, chain := strings.Repeat("x", 1<<20), longChain(3000)
	loop := chain
	loop.Then = append(slices.Clone(chain.Then), watermark.Stage{Topic: "edges", Group: huge}, watermark.Stage{Topic: "edges", Group: huge})
	tracker := rig.Tracker(t, watermark.Config{Brokers: rig.New(t).Brokers()}, nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	for i, err := range []error{
		loop.Validate(),
		watermark.Dependency{Topic: "payments", Group: huge + " "}.Validate(),
		watermark.Dependency{Topic: "payments", Group: huge + "\x00"}.Validate(),
		watermark.WatchConfig{Dependencies: []watermark.Dependency{chain}, Waived: []string{huge}}.Validate(),
		watermark.Config{Brokers: []string{huge}}.Validate(),
		tracker.Wait(ctx, watermark.Position{Topic: huge}, chain),
		tracker.CatchUp(ctx, chain),
	} {
		require.Error(t, err, i)
		assert.Less(t, len(err.Error()), 1500, i)
	}
}
