package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// WatchState is what a gate allows besides the readings, and the topics that it covers.
type WatchState struct {
	// CopyTopic, if set, is where the watch's messages lie: they are copies of those that it covers. Set it before the first.
	CopyTopic string

	staleAfter time.Duration
	waived     map[string]bool  // waived has the groups that this process has waived.
	fleet      *waiver.Follower // fleet is nil if the fleet's waivers don't apply.
	gate       string           // gate is the name by which they address the watch.

	covers map[string]*WatchedTopic
	closed bool
}

// NewWatchState returns a watch that covers nothing yet. With staleAfter above zero, a message goes at that age.
func NewWatchState(staleAfter time.Duration) *WatchState {
	return &WatchState{staleAfter: staleAfter, waived: map[string]bool{}, covers: map[string]*WatchedTopic{}}
}

// FollowWaivers has the fleet's waivers for a gate apply to the watch. The topic may be nil.
func (w *WatchState) FollowWaivers(topic *waiver.Follower, gate string) {
	w.fleet, w.gate = topic, gate
}

// Waivers returns the fleet's waivers that are in force for the watch's gate.
func (w *WatchState) Waivers(now time.Time) []reading.WaiverTerms {
	return slices.DeleteFunc(w.fleet.InForce(now), func(waiver reading.WaiverTerms) bool { return w.closed || waiver.Gate != w.gate })
}

// Waived reports whether a group is waived.
func (w *WatchState) Waived(group string, now time.Time) bool {
	return w.fleet.Waives(w.gate, group, now) || w.waived[group]
}

// Topics returns the watch's covers, in the order of their topics.
func (w *WatchState) Topics() []*WatchedTopic {
	return slices.SortedFunc(maps.Values(w.covers), func(a, b *WatchedTopic) int { return cmp.Compare(a.Topic, b.Topic) })
}

// Closed reports whether the watch or its tracker is closed.
func (w *WatchState) Closed() bool { return w.closed }

// Waive stops or starts a group's holding of the watch's messages, and reports whether that is a change.
func (t *Machine) Waive(w *WatchState, group string, waived bool, now time.Time) (switched bool) {
	switched = w.waived[group] != waived
	w.waived[group] = waived
	for _, c := range w.Topics() {
		t.rejudge(c, now)
	}
	return switched
}

// Close stops a watch's readings. From then on it holds every message, waived or not.
func (t *Machine) Close(w *WatchState, now time.Time) {
	w.closed = true
	for _, c := range w.Topics() {
		t.closeCover(c, now)
	}
}

// WatchedTopic is a watch's dependencies on one topic, and the messages that they hold.
// It lasts for as long as something has it covered or is held.
type WatchedTopic struct {
	Topic   string
	Reports []*DependencyReport // Reports has one for each dependency.

	watch        *WatchState
	dependencies []*dependency            // dependencies is in the order of the config, and never empty.
	holds        map[int32][]*Message     // holds is by partition.
	troubled     map[int32][]*CursorState // troubled has the cursors that have an outage.
	seen         map[int32]sighting
	users        int
	closed       bool
}

// WatchTopic has a watch cover a topic until a matching Uncover. If it does so already, the dependencies are those that it has.
func (t *Machine) WatchTopic(w *WatchState, topic string, dependencies []DependencySpec, now time.Time) *WatchedTopic {
	c := w.covers[topic]
	if c == nil {
		c = &WatchedTopic{Topic: topic, watch: w, holds: map[int32][]*Message{}, troubled: map[int32][]*CursorState{}, seen: map[int32]sighting{}}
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

// UnwatchTopic undoes one Cover.
func (t *Machine) UnwatchTopic(c *WatchedTopic, now time.Time) {
	c.users--
	t.endIfUnused(c, now)
}

func (t *Machine) endIfUnused(c *WatchedTopic, now time.Time) {
	if c.users == 0 && !c.Holding() {
		t.closeCover(c, now)
		if c.watch.covers[c.Topic] == c {
			delete(c.watch.covers, c.Topic)
		}
	}
}

func (t *Machine) closeCover(c *WatchedTopic, now time.Time) {
	if !c.closed {
		c.closed = true
		for _, d := range c.dependencies {
			t.detach(c, d, now)
		}
		t.rejudge(c, now)
	}
}

// Closed reports whether the cover has ended, or its watch or tracker is closed.
func (c *WatchedTopic) Closed() bool { return c.closed }

// Holding reports whether it holds any message.
func (c *WatchedTopic) Holding() bool { return len(c.holds) > 0 }

// Holds yields the messages that are held now.
func (c *WatchedTopic) Holds(yield func(*Message) bool) {
	for _, holds := range c.holds {
		for _, h := range holds {
			if !yield(h) {
				return
			}
		}
	}
}

// Passes reports whether every dependency is past a message, and has not skipped it.
func (c *WatchedTopic) Passes(q reading.Query, now time.Time) bool {
	for _, d := range c.dependencies {
		if c.closed || d.judge(q, now).State != reading.Clear || d.skipped(q) != nil {
			return false
		}
	}
	return true
}

// judge says whether one dependency is past a message, waived or not.
func (c *WatchedTopic) judge(d *dependency, q reading.Query, now time.Time) reading.Verdict {
	v := d.judge(q, now)
	if c.closed {
		v.State = reading.Closed
		v.Err = nil
	}
	return v
}

// waives reports whether any of a dependency's groups is waived.
func (c *WatchedTopic) waives(d *dependency, now time.Time) bool {
	return !c.closed && slices.ContainsFunc(d.Stages, func(s reading.GroupTopic) bool { return c.watch.Waived(s.Group, now) })
}

// holdsIn reports whether a dependency holds a message in that state. No waiver lifts a final one.
func (c *WatchedTopic) holdsIn(d *dependency, state reading.Condition, now time.Time) bool {
	return state != reading.Clear && (state.Final() || !c.waives(d, now))
}
