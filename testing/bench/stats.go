package main

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// window is the time that is measured, after a warm-up.
type window struct{ From, To time.Time }

func (w window) has(t time.Time) bool { return !t.Before(w.From) && t.Before(w.To) }

func (w window) perSecond(n int) float64 { return float64(n) / w.To.Sub(w.From).Seconds() }

// count returns how many requests in the window have one of the keys, or any key if none is given.
func (w window) count(requests []request, keys ...kmsg.Key) (n int) {
	for _, r := range requests {
		if w.has(r.At) && (len(keys) == 0 || slices.Contains(keys, r.Key)) {
			n++
		}
	}
	return n
}

// busiestSecond returns the most requests of one kind that were sent within any one second.
func busiestSecond(requests []request, key kmsg.Key) (most int) {
	var times []time.Time
	for _, r := range requests {
		if r.Key == key {
			times = append(times, r.At)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	for i, from := range times {
		after, _ := slices.BinarySearchFunc(times, from.Add(time.Second), time.Time.Compare)
		most = max(most, after-i)
	}
	return most
}

// quantile needs at least one value.
func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

// medianInterval returns two of the values, between which the true median lies with about 95% confidence.
// It assumes nothing of their distribution: each value is below the median as often as a coin shows heads.
func medianInterval(values []float64) (low, high float64) {
	sorted := slices.Sorted(slices.Values(values))
	n := float64(len(sorted))
	below := max(int((n+1)/2-0.98*math.Sqrt(n)), 1)
	return sorted[below-1], sorted[len(sorted)-below]
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func mebibytes(n int64) float64 { return float64(n) / (1 << 20) }

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// sleepUntil reports false if ctx ended first.
func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
