package main

import (
	"context"
	"sync/atomic"
	"time"
)

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// reach waits for a count to be at least n, and reports false if ctx ends first.
func reach(ctx context.Context, count *atomic.Int64, n int64) bool {
	for count.Load() < n && sleep(ctx, 100*time.Millisecond) {
	}
	return ctx.Err() == nil
}

// reachWithin gives up after the limit.
func reachWithin(ctx context.Context, limit time.Duration, count *atomic.Int64, n int64) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reach(ctx, count, n)
}

func between(randomBelow func(int64) int64, least, most time.Duration) time.Duration {
	return least + time.Duration(randomBelow(int64(most-least)))
}

// insist makes attempts until one succeeds or ctx ends. Each is cut short, since its broker may be frozen.
func insist(ctx context.Context, attempt func(context.Context) bool) {
	for pause := time.Duration(0); sleep(ctx, pause); pause = 200 * time.Millisecond {
		limited, cancel := context.WithTimeout(ctx, 3*time.Second)
		succeeded := attempt(limited)
		cancel()
		if succeeded {
			return
		}
	}
}
