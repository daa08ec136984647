package neighbors_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
)

const timeout = 500 * time.Millisecond

// workFor takes that long, unless the context ends first.
func workFor(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAWaitDoesNotUseUpADeadline(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		s := newService(t, 1)
		s.work = func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			assert.Equal(t, timeout, time.Until(deadline))
			return workFor(ctx, 300*time.Millisecond)
		}
		s.produce(10)
		s.graphCommits(0)
		s.start(setup{outside: chain(s.poisonQueue(), middleware.Timeout(timeout))})
		for offset := range int64(10) {
			time.Sleep(1400 * time.Millisecond)
			s.graphCommits(offset + 1)
		}
		s.handlesAll(0)
	})
}

func TestAfterAWaitTheHandlersContextStillEndsWithTheSubscription(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		s := newService(t, 1)
		ended := make(chan error, 1)
		s.work = func(ctx context.Context) error {
			ended <- workFor(ctx, time.Hour)
			return ctx.Err()
		}
		s.produce(1)
		s.graphCommits(0)
		in := s.start(setup{outside: chain(middleware.Timeout(10 * time.Second))})
		time.Sleep(15 * time.Second)
		s.graphCommits(1)
		time.Sleep(2 * time.Second)
		in.stop()
		assert.ErrorIs(t, <-ended, context.Canceled)
		assert.Zero(t, s.Committed(t, s.detector, s.topic, 0))
	})
}

func TestAMessageWhoseWaitOutlastedTheDeadlineStillGetsItsRetries(t *testing.T) {
	for name, failures := range map[string]int64{"it fails once": 1, "it always fails": 1 << 20} {
		rig.Case(t, name, func(t *testing.T) {
			s := newService(t, 1)
			var attempts atomic.Int64
			s.work = func(context.Context) error {
				if attempts.Add(1) <= failures {
					return assert.AnError
				}
				return nil
			}
			s.produce(1)
			s.graphCommits(0)
			in := s.start(setup{outside: chain(s.poisonQueue(), middleware.Timeout(2*time.Second), retry(3, time.Millisecond))})
			rig.Until(t, "it is held", func() bool { return in.held() == 1 })
			time.Sleep(3 * time.Second)
			s.graphCommits(1)
			if failures == 1 {
				s.handlesAll(0)
				return
			}
			s.settle()
			assert.EqualValues(t, 1, s.deadLetters.Load())
			assert.EqualValues(t, 1+3, attempts.Load())
		})
	}
}

// Timeout leaves its context on the message, so Retry's second attempt comes with no time left.
func TestAMessageThatCameWithNoTimeLeftIsNotStuck(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		s := newService(t, 1)
		var attempts atomic.Int64
		s.work = func(ctx context.Context) error {
			if attempts.Add(1) == 1 {
				return workFor(ctx, time.Hour)
			}
			if err := workFor(ctx, 300*time.Millisecond); err != nil {
				return headgate.Unavailable(ctx, s.graph, err)
			}
			return nil
		}
		s.produce(1)
		s.graphCommits(1)
		s.start(setup{outside: chain(s.poisonQueue(), retry(3, time.Millisecond), middleware.Timeout(timeout))})
		s.handlesAll(0)
		require.EqualValues(t, 3, attempts.Load())
	})
}
