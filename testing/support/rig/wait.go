package rig

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

const (
	// Patience bounds what must happen. It suits a loaded machine, and is below sarama's
	// rebalance timeout of 60 s, after which Kafka would evict a member that is in the way.
	Patience = 45 * time.Second
	// Tick is the time between two looks.
	Tick = 10 * time.Millisecond
	// Promptly is the time in which the gate promises to notice a rewind, a fencing or a false commit.
	Promptly = 2 * time.Second
)

// Until waits for a condition. That runs on the test's own goroutine, so it may fail the test.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(Tick) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Eventually waits until all of check's assertions hold at once, and shows those that didn't.
func Eventually(t testing.TB, check func(*assert.CollectT), msgAndArgs ...any) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, Tick, msgAndArgs...)
}

// Insist repeats a request until it succeeds, since Apache Kafka takes a moment to act on the one before.
func Insist(t testing.TB, request func(context.Context) error) {
	t.Helper()
	Eventually(t, func(c *assert.CollectT) { assert.NoError(c, request(t.Context())) })
}

// Call is a call that blocks, made in the background.
type Call struct {
	t      testing.TB
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// Go makes a call in the background. Its context ends with the test.
func Go(t testing.TB, call func(context.Context) error) *Call {
	ctx, cancel := context.WithCancel(t.Context())
	c := &Call{t: t, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		c.err = call(ctx)
	}()
	t.Cleanup(func() { <-c.ended })
	return c
}

// Result waits for the call to return.
func (c *Call) Result() error {
	c.t.Helper()
	select {
	case <-c.ended:
	case <-time.After(Patience):
		c.cancel()
		<-c.ended
		require.FailNow(c.t, "the call never returned", "%v", c.err)
	}
	return c.err
}

// HasEnded reports whether the call has returned.
func (c *Call) HasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// Passes waits for the call to return nil.
func (c *Call) Passes() {
	c.t.Helper()
	require.NoError(c.t, c.Result())
}

// StaysFor checks that the call doesn't return in that time.
func (c *Call) StaysFor(d time.Duration) {
	c.t.Helper()
	select {
	case <-c.ended:
		require.FailNow(c.t, "the call returned, and should have been held", "its error: %v", c.err)
	case <-time.After(d):
	}
}

// GiveUp ends a call that must still be held, and returns its error.
func (c *Call) GiveUp() error {
	c.t.Helper()
	c.cancel()
	err := c.Result()
	require.ErrorIs(c.t, err, watermark.ErrHeld)
	return err
}
