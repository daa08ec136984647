package derived_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// caller is a call of CatchUp in the background.
type caller struct {
	t      *testing.T
	result chan error
}

func (b broker) catchUp(tracker *watermark.Tracker, dependencies ...watermark.Dependency) caller {
	c := caller{b.t, make(chan error, 1)}
	go func() {
		ctx, cancel := context.WithTimeout(b.t.Context(), rig.Patience)
		defer cancel()
		c.result <- tracker.CatchUp(ctx, dependencies...)
	}()
	return c
}

func (c caller) returns() {
	c.t.Helper()
	require.NoError(c.t, <-c.result)
}

func (c caller) waits(d time.Duration) {
	c.t.Helper()
	select {
	case err := <-c.result:
		require.FailNow(c.t, "CatchUp returned early", "its error: %v", err)
	case <-time.After(d):
	}
}

// aWhile is time enough for a call that is wrong to return.
const aWhile = 500 * time.Millisecond

// blames calls CatchUp, which must never succeed, until its error names the state and the stage.
func (b broker) blames(tracker *watermark.Tracker, state watermark.State, stage watermark.Stage, d watermark.Dependency) {
	b.t.Helper()
	var err error
	for limit := aWhile; limit < rig.Patience; limit *= 2 {
		ctx, cancel := context.WithTimeout(b.t.Context(), limit)
		err = tracker.CatchUp(ctx, d)
		cancel()
		require.ErrorIs(b.t, err, watermark.ErrHeld)
		require.ErrorIs(b.t, err, context.DeadlineExceeded)
		if containsAll(err.Error(), "("+string(state), stage.Topic, stage.Group) {
			return
		}
	}
	require.FailNow(b.t, "the error doesn't name the blocker", "want %s of %v, got: %v", state, stage, err)
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// direct is the graph alone, on its own topic.
func (c *chain) direct() watermark.Dependency {
	return watermark.Dependency{Topic: c.edges, Group: c.graph}
}

func TestCatchUpWaitsForEveryPartitionOfEveryDependency(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 3)
		c.Produce(t, c.payments, 0, 1)
		c.Produce(t, c.edges, 0, 2)
		c.Produce(t, c.edges, 2, 2)
		call := c.catchUp(c.tracker(), c.direct(), watermark.Dependency{Topic: c.payments, Group: c.extractor})
		c.graphed(0, 2)
		c.graphed(2, 1)
		call.waits(aWhile)
		c.graphed(2, 2)
		call.waits(aWhile)
		c.Commit(t, c.extractor, c.payments, 0, 1)
		call.returns()
	})
}

func TestCatchUpCoversAWriteJustBeforeTheCall(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		tracker, producer := c.tracker(), c.Client
		for offset := range int64(10) {
			require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: c.edges}).FirstErr())
			call := c.catchUp(tracker, c.direct())
			call.waits(100 * time.Millisecond)
			c.graphed(0, offset+1)
			call.returns()
		}

		c.AddPartitions(t, c.edges, 2)
		c.Produce(t, c.edges, 1, 1)
		call := c.catchUp(tracker, c.direct())
		call.waits(aWhile)
		c.graphed(1, 1)
		call.returns()
	})
}

func TestCatchUpReadsAStagesEndOnceTheStageBeforeHasPassed(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 2)
		c.Produce(t, c.payments, 0, 1)
		tracker := c.tracker()
		call := c.catchUp(tracker, c.dependency())
		call.waits(aWhile) // The graph is at the end of its topic, which is empty.

		c.Produce(t, c.edges, 1, 2)
		c.graphed(1, 1)
		c.Commit(t, c.extractor, c.payments, 0, 1)
		c.blames(tracker, watermark.StateBehind, c.last(), c.dependency())
		call.waits(aWhile)
		c.graphed(1, 2)
		call.returns()
	})
}

func TestCatchUpWaitsForTheOrigin(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		c.Produce(t, c.payments, 0, 2)
		c.Commit(t, c.extractor, c.payments, 0, 1)
		// Nothing has been made from the payments yet.
		enriched := c.dependency()
		enriched.Topic, enriched.Origin = c.Topic(t, 1), c.payments
		tracker := c.tracker()
		whole := c.catchUp(tracker, enriched)
		enriched.Then = nil
		firstStage := c.catchUp(tracker, enriched)
		firstStage.waits(aWhile)

		c.Produce(t, c.edges, 0, 1)
		c.Commit(t, c.extractor, c.payments, 0, 2)
		firstStage.returns()
		whole.waits(aWhile)
		c.graphed(0, 1)
		whole.returns()
	})
}

func TestCatchUpReturnsUnderEndlessTraffic(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		producer, sent := c.Client, int64(0)
		// Neither group is ever at the end of its topic.
		flow := func() {
			require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: c.payments}, &kgo.Record{Topic: c.edges}).FirstErr())
			sent++
			c.Commit(t, c.extractor, c.payments, 0, max(sent-5, 0))
			c.graphed(0, max(sent-5, 0))
			time.Sleep(2 * rig.Tick)
		}
		flow()
		call := c.catchUp(c.tracker(), c.direct(), c.dependency())
		for len(call.result) == 0 {
			flow()
		}
		call.returns()
	})
}

func TestCatchUpExcusesWhatAGroupIsNeverGiven(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*chain){
		"an empty topic": func(*chain) {},
		"a topic that retention emptied, with no commit": func(c *chain) {
			c.Produce(c.t, c.edges, 1, 5)
			c.DeleteBelow(c.t, c.edges, 1, 5)
		},
		"a topic that retention emptied, above the commit": func(c *chain) {
			c.Produce(c.t, c.edges, 1, 5)
			c.graphed(1, 2)
			c.DeleteBelow(c.t, c.edges, 1, 5)
		},
		"a final marker": func(c *chain) {
			c.Begin(c.t).Write(c.edges, 1, 2, nil).End(kgo.TryCommit)
			c.AwaitEnd(c.t, c.edges, 1, 3)
			c.graphed(1, 2)
		},
		"aborted records": func(c *chain) {
			c.Begin(c.t).Write(c.edges, 1, 4, nil).End(kgo.TryAbort)
			c.AwaitEnd(c.t, c.edges, 1, 5)
		},
	} {
		rig.Case(t, name, func(t *testing.T) {
			c := newChain(t, 2)
			prepare(c)
			c.extracted()
			c.catchUp(c.tracker(), c.direct()).returns()
			c.catchUp(c.tracker(), c.dependency()).returns()
		})
	}
}

func TestCatchUpWaitsForTheRecordsThatRetentionLeft(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		c.Produce(t, c.edges, 0, 5)
		c.graphed(0, 2)
		c.DeleteBelow(c.t, c.edges, 0, 4)
		tracker := c.tracker()
		call := c.catchUp(tracker, c.direct())
		c.blames(tracker, watermark.StateBehind, c.last(), c.direct())
		c.graphed(0, 4)
		call.waits(aWhile)
		c.graphed(0, 5)
		call.returns()
	})
}

// What CatchUp excuses for itself is no proof for a message.
func TestCatchUpOnAnEmptiedPartitionReleasesNoMessage(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		c.Produce(t, c.edges, 0, 5)
		c.graphed(0, 2)
		c.DeleteBelow(c.t, c.edges, 0, 5)
		c.extracted()
		tracker := c.tracker()
		d := c.detect(rig.AsSubscriber, tracker, nil, c.dependency())
		c.catchUp(tracker, c.dependency()).returns()
		d.keepsHolding(hold{0, watermark.StateDeletedUnread, c.last(), 0})
	})
}

func TestCatchUpNamesWhatItDoesNotExcuse(t *testing.T) {
	t.Parallel()
	for state, prepare := range map[watermark.State]func(*chain){
		watermark.StateNeverCommitted: func(c *chain) { c.Produce(c.t, c.edges, 0, 1) },
		watermark.StateTopicMissing:   func(c *chain) { c.edges += "-misspelt" },
		watermark.StateBehind: func(c *chain) {
			c.Begin(c.t).Write(c.edges, 0, 2, nil).End(kgo.TryCommit)
			c.AwaitEnd(c.t, c.edges, 0, 3)
			c.graphed(0, 1)
		},
		watermark.StateBeyondEnd: func(c *chain) {
			c.Produce(c.t, c.edges, 0, 1)
			c.graphed(0, 100)
		},
		watermark.StateOpenTransaction: func(c *chain) {
			c.graphed(0, 0)
			c.Begin(c.t).Write(c.edges, 0, 2, nil)
		},
	} {
		rig.Case(t, string(state), func(t *testing.T) {
			c := newChain(t, 1)
			prepare(c)
			c.blames(c.tracker(), state, c.last(), c.direct())
		})
	}
}

func TestCatchUpRefusesWhatCouldNeverPassAndEndsWithItsTracker(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := newChain(t, 1)
		tracker := c.tracker()
		for name, dependencies := range map[string][]watermark.Dependency{
			"no dependency": nil,
			"no group":      {c.direct(), {Topic: c.payments}},
			"a loop":        {{Topic: c.edges, Group: c.graph, Then: []watermark.Stage{c.last()}}},
		} {
			err := <-c.catchUp(tracker, dependencies...).result
			assert.ErrorIs(t, err, watermark.ErrHeld, name)
			assert.NotErrorIs(t, err, context.DeadlineExceeded, name)
		}

		c.Produce(t, c.edges, 0, 1)
		call := c.catchUp(tracker, c.direct())
		call.waits(aWhile)
		require.NoError(t, tracker.Close())
		// The payments are empty, and a closed tracker can't know that.
		for _, call := range []caller{call, c.catchUp(tracker, watermark.Dependency{Topic: c.payments, Group: c.extractor})} {
			err := <-call.result
			assert.ErrorIs(t, err, watermark.ErrHeld)
			assert.ErrorIs(t, err, watermark.ErrClosed)
		}
	})
}
