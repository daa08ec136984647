package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// Watch is what a gate allows besides the readings, and the topics that it covers.
type Watch struct {
	// CopyTopic, if set, is where the watch's messages lie: they are copies of those that it covers. Set it before the first.
	CopyTopic string

	staleAfter time.Duration
	waived     map[string]bool // waived has the groups that this process has waived.
	fleet      *waiver.Topic   // fleet is nil if the fleet's waivers don't apply.
	gate       string          // gate is the name by which they address the watch.

	covers map[string]*Cover
	closed bool
}

// NewWatch returns a watch that covers nothing yet. With staleAfter above zero, a message goes at that age.
func NewWatch(staleAfter time.Duration) *Watch {
	return &Watch{staleAfter: staleAfter, waived: map[string]bool{}, covers: map[string]*Cover{}}
}

// Follow has the fleet's waivers for a gate apply to the watch. The topic may be nil.
func (w *Watch) Follow(topic *waiver.Topic, gate string) { w.fleet, w.gate = topic, gate }

// Waivers returns the fleet's waivers that are in force for the watch's gate.
func (w *Watch) Waivers(now time.Time) []reading.Waiver {
	return slices.DeleteFunc(w.fleet.InForce(now), func(waiver reading.Waiver) bool { return w.closed || waiver.Gate != w.gate })
}

// Waived reports whether a group is waived.
func (w *Watch) Waived(group string, now time.Time) bool {
	return w.fleet.Waives(w.gate, group, now) || w.waived[group]
}

// Covers returns the watch's covers, in the order of their topics.
func (w *Watch) Covers() []*Cover {
	return slices.SortedFunc(maps.Values(w.covers), func(a, b *Cover) int { return cmp.Compare(a.Topic, b.Topic) })
}

// Closed reports whether the watch or its tracker is closed.
func (w *Watch) Closed() bool { return w.closed }

// Waive stops or starts a group's holding of the watch's messages, and reports whether that is a change.
func (t *Tracker) Waive(w *Watch, group string, waived bool, now time.Time) (switched bool) {
	switched = w.waived[group] != waived
	w.waived[group] = waived
	for _, c := range w.Covers() {
		t.rejudge(c, now)
	}
	return switched
}

// Close stops a watch's readings. From then on it holds every message, waived or not.
func (t *Tracker) Close(w *Watch, now time.Time) {
	w.closed = true
	for _, c := range w.Covers() {
		t.closeCover(c, now)
	}
}

// Cover is a watch's dependencies on one topic, and the messages that they hold.
// It lasts for as long as something has it covered or is held.
type Cover struct {
	Topic   string
	Reports []*Report // Reports has one for each dependency.

	watch        *Watch
	dependencies []*dependency       // dependencies is in the order of the config, and never empty.
	holds        map[int32][]*Hold   // holds is by partition.
	troubled     map[int32][]*Cursor // troubled has the cursors that have an outage.
	seen         map[int32]sighting
	users        int
	closed       bool
}

// Cover has a watch cover a topic until a matching Uncover. If it does so already, the dependencies are those that it has.
func (t *Tracker) Cover(w *Watch, topic string, dependencies []Dependency, now time.Time) *Cover {
	c := w.covers[topic]
	if c == nil {
		c = &Cover{Topic: topic, watch: w, holds: map[int32][]*Hold{}, troubled: map[int32][]*Cursor{}, seen: map[int32]sighting{}}
		for _, spec := range dependencies {
			if d := t.dependency(spec, now); !slices.Contains(d.covers, c) {
				c.dependencies = append(c.dependencies, d)
				c.Reports = append(c.Reports, newReport(c, d))
				t.attach(c, d, now)
			}
		}
		w.covers[topic] = c
		if w.closed {
			t.closeCover(c, now)
		}
	}
	c.users++
	return c
}

// Uncover undoes one Cover.
func (t *Tracker) Uncover(c *Cover, now time.Time) {
	c.users--
	t.endIfUnused(c, now)
}

func (t *Tracker) endIfUnused(c *Cover, now time.Time) {
	if c.users == 0 && !c.Holding() {
		t.closeCover(c, now)
		if c.watch.covers[c.Topic] == c {
			delete(c.watch.covers, c.Topic)
		}
	}
}

func (t *Tracker) closeCover(c *Cover, now time.Time) {
	if !c.closed {
		c.closed = true
		for _, d := range c.dependencies {
			t.detach(c, d, now)
		}
		t.rejudge(c, now)
	}
}

// Closed reports whether the cover has ended, or its watch or tracker is closed.
func (c *Cover) Closed() bool { return c.closed }

// Holding reports whether it holds any message.
func (c *Cover) Holding() bool { return len(c.holds) > 0 }

// Holds yields the messages that are held now.
func (c *Cover) Holds(yield func(*Hold) bool) {
	for _, holds := range c.holds {
		for _, h := range holds {
			if !yield(h) {
				return
			}
		}
	}
}

// Passes reports whether every dependency is past a message, and has not skipped it.
func (c *Cover) Passes(q reading.Query, now time.Time) bool {
	for _, d := range c.dependencies {
		if c.closed || d.judge(q, now).State != reading.Clear || d.skipped(q) != nil {
			return false
		}
	}
	return true
}

// judge says whether one dependency is past a message, waived or not.
func (c *Cover) judge(d *dependency, q reading.Query, now time.Time) reading.Verdict {
	v := d.judge(q, now)
	if c.closed {
		v.State = reading.Closed
		v.Err = nil
	}
	return v
}

// waives reports whether any of a dependency's groups is waived.
func (c *Cover) waives(d *dependency, now time.Time) bool {
	return !c.closed && slices.ContainsFunc(d.Stages, func(s reading.Stage) bool { return c.watch.Waived(s.Group, now) })
}

// holdsIn reports whether a dependency holds a message in that state. No waiver lifts a final one.
func (c *Cover) holdsIn(d *dependency, state reading.State, now time.Time) bool {
	return state != reading.Clear && (state.Final() || !c.waives(d, now))
}
