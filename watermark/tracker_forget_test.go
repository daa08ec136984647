package watermark_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// covers waits until the status has these topics and no other, in its partitions and in its totals.
func (b *bare) covers(watch *watermark.Watch, topics ...string) {
	b.t.Helper()
	rig.Eventually(b.t, func(c *assert.CollectT) {
		var shown, counted []string
		status := watch.Status()
		for _, p := range status.Partitions {
			shown = append(shown, p.Topic)
		}
		for _, totals := range status.Totals {
			counted = append(counted, totals.Dependency.Topic)
		}
		assert.ElementsMatch(c, topics, slices.Compact(shown))
		assert.ElementsMatch(c, topics, counted)
	})
}

func TestATopicIsForgottenWithItsLastCursor(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		ended, kept := b.stage(1, 5), b.stage(2, 5)
		kept.Group = ended.Group
		b.commit(kept, 1, 5)
		watch := b.watch(watermark.WatchConfig{Groups: []string{ended.Group}})
		only, first, second := b.cursor(watch, ended.Topic, 0), b.cursor(watch, kept.Topic, 0), b.cursor(watch, kept.Topic, 1)
		b.deliver(only, 4).Passes()
		held := b.deliver(second, 5)
		b.covers(watch, ended.Topic, kept.Topic)

		only.Close()
		first.Close()
		first.Close() // This must not count for the other cursor.
		b.covers(watch, kept.Topic)
		rig.StopsAsking(b.t, b.Faulty, ended.Topic)
		b.commit(kept, 1, 6)
		held.Passes()

		b.commit(ended, 0, 3)
		again := b.deliver(b.cursor(watch, ended.Topic, 0), 4)
		b.covers(watch, ended.Topic, kept.Topic)
		again.StaysFor(300 * time.Millisecond)
		b.commit(ended, 0, 5)
		again.Passes()
	})
}

func TestUncoverUndoesCover(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		s := b.stage(1, 5)
		watch := b.watch(watermark.WatchConfig{Groups: []string{s.Group}})
		watch.Uncover("never-covered")
		require.NoError(t, watch.Cover(s.Topic))
		b.sees(watch, 0, 5)

		// A cursor keeps the topic for itself.
		cursor := b.cursor(watch, s.Topic, 0)
		watch.Uncover(s.Topic)
		held := b.deliver(cursor, 5)
		b.shows(watch, 0, watermark.StateBehind, s)
		b.commit(s, 0, 6)
		held.Passes()

		// And so does each Cover.
		require.NoError(t, watch.Cover(s.Topic))
		require.NoError(t, watch.Cover(s.Topic))
		watch.Uncover(s.Topic)
		cursor.Close()
		b.commit(s, 0, 7)
		b.sees(watch, 0, 7)

		watch.Uncover(s.Topic)
		b.covers(watch)
		rig.StopsAsking(b.t, b.Faulty, s.Topic, s.Group)
	})
}

func TestAClosedWatchIsForgottenAndAnOpenOneKeepsWorking(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		shared, first, last := b.stage(1, 5), b.stage(1, 5), b.stage(1, 20)
		closed, open := b.watchOn(dependencyOn(shared), dependencyOn(first, last)), b.watchOn(dependencyOn(shared))
		b.deliver(b.cursor(closed, first.Topic, 0), 4).Passes()
		// The config's Dependencies are covered with no cursor.
		b.cursor(open, shared.Topic, 0).Close()

		require.NoError(t, closed.Close())
		require.NoError(t, closed.Close())
		assert.Empty(t, closed.Status().Partitions)
		rig.StopsAsking(b.t, b.Faulty, first.Topic, first.Group, last.Topic, last.Group)

		b.commit(shared, 0, 10)
		b.sees(open, 0, 10)
		b.deliver(b.cursor(open, shared.Topic, 0), 9).Passes()
	})
}

func TestWhatIsClosedHolds(t *testing.T) {
	t.Parallel()
	for what, shut := range map[string]func(*bare, *watermark.Watch) error{
		"the tracker": func(b *bare, _ *watermark.Watch) error { return b.tracker.Close() },
		"the watch":   func(_ *bare, watch *watermark.Watch) error { return watch.Close() },
	} {
		for how, configure := range map[string]func(*watermark.WatchConfig){
			"enforced":               func(*watermark.WatchConfig) {},
			"fully waived":           func(c *watermark.WatchConfig) { c.Waived = c.Groups },
			"with ReleaseStaleAfter": func(c *watermark.WatchConfig) { c.ReleaseStaleAfter = 10 * time.Millisecond },
		} {
			rig.Case(t, what+", "+how, func(t *testing.T) {
				b := newBare(t, watermark.Config{})
				s := b.stage(1, 10)
				config := watermark.WatchConfig{Groups: []string{s.Group}}
				configure(&config)
				watch := b.watch(config)
				cursor := b.cursor(watch, s.Topic, 0)
				b.shows(watch, 0, watermark.StateClear, s)
				b.deliver(cursor, 0).Passes()
				b.deliver(cursor, 1).Passes()

				require.NoError(t, shut(b, watch))
				for _, offset := range []int64{2, 15} {
					held := b.deliver(cursor, offset)
					held.StaysFor(200 * time.Millisecond)
					assert.ErrorContains(t, held.GiveUp(), "("+string(watermark.StateClosed))
				}
			})
		}
	}
}

func TestAnEndedWaitIsForgottenAndAWaitingOneIsNot(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		b := newBare(t, watermark.Config{})
		released, first, last, awaited := b.stage(1, 5), b.stage(1, 5), b.stage(1, 2), b.stage(1, 5)
		waiting := b.wait(dependencyOn(awaited), 0, 5)
		abandoned := []*rig.Call{
			b.wait(dependencyOn(first, last), 0, 4),
			b.wait(watermark.Dependency{Topic: "misspelt", Group: awaited.Group}, 0, 0),
		}
		b.wait(dependencyOn(released), 0, 4).Passes()
		for _, call := range abandoned {
			call.StaysFor(200 * time.Millisecond)
			_ = call.GiveUp()
		}

		rig.StopsAsking(b.t, b.Faulty, released.Topic, released.Group, first.Topic, first.Group, last.Topic, last.Group, "misspelt")
		b.commit(awaited, 0, 6)
		waiting.Passes()
		b.wait(dependencyOn(released), 0, 4).Passes()
	})
}

// user is a way to have the tracker follow a dependency for one message. The
// function that it returns ends that use, once the message has been given up or released.
type user func(b *bare, d watermark.Dependency, offset int64) (call *rig.Call, end func())

func throughAWatch(b *bare, d watermark.Dependency, offset int64) (*rig.Call, func()) {
	watch := b.watchOn(d)
	return b.deliver(b.cursor(watch, d.Topic, 0), offset), func() { require.NoError(b.t, watch.Close()) }
}

func throughACursor(b *bare, d watermark.Dependency, offset int64) (*rig.Call, func()) {
	cursor := b.cursor(b.watch(watermark.WatchConfig{Groups: []string{d.Group}}), d.Topic, 0)
	return b.deliver(cursor, offset), cursor.Close
}

func throughWait(b *bare, d watermark.Dependency, offset int64) (*rig.Call, func()) {
	return b.wait(d, 0, offset), func() {}
}

// outlast returns once the tracker has had the time to forget what u has just
// ended, as an ordinary dependency that is used after it shows.
func (b *bare) outlast(u user) {
	b.t.Helper()
	ordinary := b.stage(1, 5)
	call, end := u(b, dependencyOn(ordinary), 0)
	call.Passes()
	end()
	rig.StopsAsking(b.t, b.Faulty, ordinary.Topic, ordinary.Group)
}

// Once the partition has grown past a false commit, nothing but the tracker's memory shows it to be false.
func TestACommitBeyondTheEndIsRememberedAfterItsUserEnds(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]user{"a cursor": throughACursor, "a watch": throughAWatch, "a wait": throughWait} {
		rig.Case(t, name, func(t *testing.T) {
			b := newBare(t, watermark.Config{})
			s := b.stage(1, 25)
			call, end := use(b, dependencyOn(s), 0)
			another := b.watchOn(dependencyOn(s))
			b.shows(another, 0, watermark.StateBeyondEnd, s)
			call.StaysFor(rig.Promptly) // One low end is not yet a finding.
			require.NoError(t, another.Close())
			_ = call.GiveUp()
			end()
			b.outlast(use)

			b.Produce(t, s.Topic, 0, 10)
			call, _ = use(b, dependencyOn(s), 22)
			b.shows(b.watchOn(dependencyOn(s)), 0, watermark.StateBeyondEnd, s)
			call.StaysFor(time.Second)
			b.commit(s, 0, 23)
			call.Passes()
		})
	}
}

// Once retention has deleted a final marker, nothing but the tracker's memory shows that it was no record.
func TestATailsProofIsRememberedAfterItsUserEnds(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]user{"a watch": throughAWatch, "a wait": throughWait} {
		rig.Case(t, name, func(t *testing.T) {
			b := newBare(t, watermark.Config{})
			first, last := b.stage(1, 5), b.stage(1, 20)
			b.Begin(t).Write(last.Topic, 0, 1, nil).End(kgo.TryCommit)
			b.commit(last, 0, 21)
			call, end := use(b, dependencyOn(first, last), 4)
			call.Passes()
			end()
			b.outlast(use)

			b.DeleteBelow(t, last.Topic, 0, 22)
			b.commit(first, 0, 10)
			call, _ = use(b, dependencyOn(first, last), 9)
			call.Passes()
		})
	}
}
