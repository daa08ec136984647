package faults_test

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

var errNack = errors.New("the handler fails, so that the message is sent again")

func TestADependencyIsResetWhileAMessageIsInTheHandler(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		_, p := embedded(t, 1)
		handler := pauseAt(0, 10)
		s := p.serve(f, setup{handle: handler.handle})
		p.commit(0, 20)
		handler.await(t, 1)

		p.commit(0, 3)
		time.Sleep(rig.Promptly)
		handler.resume()
		p.holds(0, 11, watermark.StateRewound)
		assert.EqualValues(t, 3, s.status(0).Watermark)

		p.commit(0, 12)
		p.holds(0, 12, watermark.StateRewound)
		p.finish()
	})
}

func TestADependencyIsResetWhileAMessageIsResent(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		_, p := embedded(t, 1)
		var attempts atomic.Int32
		var mended atomic.Bool
		s := p.serve(f, setup{handle: func(_ context.Context, _ int32, offset int64) error {
			if offset != 10 || mended.Load() {
				return nil
			}
			attempts.Add(1)
			return errNack
		}})
		p.commit(0, 20)
		require.Eventually(t, func() bool { return attempts.Load() > 2 }, rig.Patience, rig.Tick)

		// Resends may go on for a moment, so the truth falls only when that is over.
		p.kafka.Commit(t, p.dependency, p.topic, 0, 3)
		time.Sleep(rig.Promptly)
		p.done[0].Store(3)
		before := attempts.Load()
		p.holds(0, 10, watermark.StateRewound)
		time.Sleep(time.Second)
		assert.Equal(t, before, attempts.Load())
		p.awaitCommit(s, 0, 10)

		mended.Store(true)
		p.finish()
	})
}

func TestADependencysGroupIsDeleted(t *testing.T) {
	onEmbedded(t, groupIsDeleted)
}

func groupIsDeleted(p *pipeline, f rig.Form) {
	handler := pauseAt(0, 10)
	p.serve(f, setup{handle: handler.handle})
	p.commit(0, 20)
	handler.await(p.t, 1)

	p.done[0].Store(0)
	deleted, err := rig.NewOperator(p.t, p.kafka.Brokers()).Admin.DeleteGroup(p.t.Context(), p.dependency)
	require.NoError(p.t, errors.Join(err, deleted.Err))
	time.Sleep(rig.Promptly)
	handler.resume()
	p.holds(0, 11, watermark.StateNeverCommitted)
	p.finish()
}

// falseCommit commits an offset that the dependency's work has not reached.
func (p *pipeline) falseCommit(partition int32, offset int64) {
	p.t.Helper()
	p.kafka.Commit(p.t, p.dependency, p.topic, partition, offset)
}

func TestACommitLiesBeyondTheEnd(t *testing.T) {
	t.Parallel()
	for name, test := range beyondTheEnd {
		t.Run(name, func(t *testing.T) {
			onEmbedded(t, test)
		})
	}
}

// beyondTheEnd has the cases of a commit beyond the end of a partition of 20 records.
var beyondTheEnd = map[string]func(*pipeline, rig.Form){
	"from the start": func(p *pipeline, f rig.Form) {
		p.falseCommit(0, 1<<40)
		s := p.serve(f, setup{})
		p.holds(0, 0, watermark.StateBeyondEnd)
		assert.EqualValues(p.t, 1<<40, s.standing(0).Committed)
		assert.EqualValues(p.t, -1, s.status(0).Watermark)
		p.advance(5)
		p.finish()
	},
	"while a message is held": func(p *pipeline, f rig.Form) {
		p.serve(f, setup{})
		p.advance(5)
		p.falseCommit(0, 1<<40)
		p.shows(0, watermark.StateBeyondEnd, rig.Promptly)
		p.holds(0, 5, watermark.StateBeyondEnd)
		p.advance(10)
		p.finish()
	},
	"by one, and the topic grows past it": func(p *pipeline, f rig.Form) {
		p.serve(f, setup{})
		p.finish()
		p.falseCommit(0, 21)
		p.shows(0, watermark.StateBeyondEnd, rig.Promptly)
		p.produce(0, 10)
		p.holds(0, 20, watermark.StateBeyondEnd)
		p.withholds(0, 20, 2*time.Second)
		p.finish()
	},
}

func TestAnOrdinaryReleaseDoesNotWaitForTheEnd(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		p.serve(f, setup{})
		p.advance(5)

		// Each commit lies beyond the last end that the tracker has seen, and no end is given until it has released.
		for range 5 {
			var asked atomic.Int32
			released, answer := context.WithCancel(t.Context())
			remove := rig.OnTrackerReply(cluster, func(faulty.Call, *kmsg.ListOffsetsResponse) error {
				<-released.Done()
				asked.Add(1)
				return nil
			})
			p.produce(0, 10)
			p.releasesBy(0, p.ends[0]-1, p.commit(0, p.ends[0]).Add(rig.Promptly))
			answer()
			time.Sleep(time.Second)
			require.Eventually(t, func() bool { return asked.Load() > 0 }, rig.Patience, 10*time.Millisecond, "the commit was never checked")
			remove()
		}
		p.finish()
	})
}

func TestADependencyCommitsTheLastOffsetThatItHandled(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		_, p := embedded(t, 1)
		s := p.serve(f, setup{})
		p.commit(0, 19)
		p.holds(0, 19, watermark.StateBehind)
		p.withholds(0, 19, 2*time.Second)
		p.awaitCommit(s, 0, 19)
		assert.Contains(t, s.standing(0).String(), "needs 20, committed 19")
		p.finish()
	})
}

func TestTheRunbookNamesACommitOfTheLastOffset(t *testing.T) {
	t.Parallel()
	runbook, err := os.ReadFile("../../../docs/runbook.md")
	require.NoError(t, err)
	assert.Regexp(t, `(?i)commits the (last offset|offset of the last)`, string(runbook))
}
