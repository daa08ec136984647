package core

import (
	"maps"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// Watch is a gate's rules, and the topics that it covers.
type Watch struct {
	rules  rules
	covers map[string]*Cover
	closed bool
}

// NewWatch returns a watch that covers nothing yet. With staleAfter above zero, a message goes at that age.
func NewWatch(staleAfter time.Duration) *Watch {
	return &Watch{rules: rules{staleAfter: staleAfter, waived: map[string]bool{}}, covers: map[string]*Cover{}}
}

// Follow has the fleet's waivers for a gate apply to the watch. The topic may be nil.
func (w *Watch) Follow(topic *WaiverTopic, gate string) { w.rules.fleet, w.rules.gate = topic, gate }

// Waivers returns the fleet's waivers that are in force for the watch's gate.
func (w *Watch) Waivers(now time.Time) []Waiver {
	return slices.DeleteFunc(w.rules.fleet.all(now), func(waiver Waiver) bool { return w.closed || waiver.Gate != w.rules.gate })
}

// Covers returns the watch's covers, in the order of their topics.
func (w *Watch) Covers() []*Cover {
	var covers []*Cover
	for _, topic := range slices.Sorted(maps.Keys(w.covers)) {
		covers = append(covers, w.covers[topic])
	}
	return covers
}

// Closed reports whether the watch or its tracker is closed.
func (w *Watch) Closed() bool { return w.closed }

// Waived reports whether a group is waived.
func (w *Watch) Waived(group string, now time.Time) bool { return w.rules.isWaived(group, now) }

func (w *Watch) close()       { w.closed = true }
func (w *Watch) add(c *Cover) { w.covers[c.Topic] = c }
func (w *Watch) drop(c *Cover) {
	if w.covers[c.Topic] == c {
		delete(w.covers, c.Topic)
	}
}
