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
