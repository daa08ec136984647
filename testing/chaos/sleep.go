package main

import (
	"context"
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

func between(randomBelow func(int64) int64, least, most time.Duration) time.Duration {
	return least + time.Duration(randomBelow(int64(most-least)))
}
