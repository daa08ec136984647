package headgatetest

import (
	"context"
	"os"
	"testing"
	"time"
)

const (
	timeoutVariable = "HEADGATE_TEST_TIMEOUT"
	embeddedTimeout = 10 * time.Second
)

// Receive returns the next value from a channel, such as one to which a handler sends
// its results. It fails the test if the channel is closed or none comes in time.
func Receive[T any](t testing.TB, values <-chan T) T {
	t.Helper()
	ctx, cancel := serviceContext(t)
	defer cancel()
	var value T
	var open bool
	select {
	case value, open = <-values:
		if !open {
			t.Fatalf("headgatetest: the channel is closed")
		}
	case <-ctx.Done():
		t.Fatalf("headgatetest: nothing was received in time")
	}
	return value
}

// await reports whether the service meets a condition in time.
func await(t testing.TB, condition func() bool) bool {
	t.Helper()
	ctx, cancel := serviceContext(t)
	defer cancel()
	for !condition() {
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// serviceContext bounds a wait for the service under test.
func serviceContext(t testing.TB) (context.Context, context.CancelFunc) {
	t.Helper()
	timeout := embeddedTimeout
	if text := os.Getenv(timeoutVariable); text != "" {
		var err error
		timeout, err = time.ParseDuration(text)
		if err != nil || timeout <= 0 {
			t.Fatalf("headgatetest: %s is %q; want a positive duration, such as 30s", timeoutVariable, text)
		}
	} else if os.Getenv(brokersVariable) != "" {
		timeout = patience
	}
	return context.WithTimeout(t.Context(), timeout)
}
