//go:build !linux

package main

import "time"

func sleepExactly(until time.Time) { time.Sleep(time.Until(until)) }
