package main

import (
	"syscall"
	"time"
)

// sleepExactly blocks its thread, since Go's timers may be a millisecond late: half of a region's round trip.
func sleepExactly(until time.Time) {
	for left := time.Until(until); left > 0; left = time.Until(until) {
		spec := syscall.NsecToTimespec(int64(left))
		_ = syscall.Nanosleep(&spec, nil)
	}
}
