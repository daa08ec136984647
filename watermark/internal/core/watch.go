package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// WatchState is what the machine knows of one gate: its topics, and the rules by which a message may go early.
type WatchState struct {
	// CopyTopic, if set, says that the watch's messages are copies, and names the topic
	// that they lie in. It must be set before the first topic is watched.
	CopyTopic string

	// staleAfter is ReleaseStaleAfter, or zero if a message waits however old it is.
	staleAfter time.Duration
	// waived has the groups that this process has waived.
	waived map[string]bool
	// fleet has the fleet's waivers, or is nil if they don't apply. They know the watch by the name in gate.
	fleet *waiver.Follower
	gate  string

	topics map[string]*WatchedTopic
	closed bool
}

// NewWatchState returns a watch that has no topic yet. If staleAfter is above zero, a message goes at that age.
func NewWatchState(staleAfter time.Duration) *WatchState {
	return &WatchState{
		staleAfter: staleAfter,
		waived:     map[string]bool{},
		topics:     map[string]*WatchedTopic{},
	}
}

// FollowWaivers has the fleet's waivers for a gate apply to the watch. The follower may be nil.
func (w *WatchState) FollowWaivers(fleet *waiver.Follower, gate string) {
	w.fleet = fleet
	w.gate = gate
}

// Waivers returns the fleet's waivers that are in force for the watch. A closed watch has none.
func (w *WatchState) Waivers(now time.Time) []reading.WaiverTerms {
	return slices.DeleteFunc(w.fleet.InForce(now), func(terms reading.WaiverTerms) bool {
		return w.closed || terms.Gate != w.gate
	})
}

// Waived reports whether a group is waived, by the fleet or by this process.
func (w *WatchState) Waived(group string, now time.Time) bool {
	return w.fleet.Waives(w.gate, group, now) || w.waived[group]
}

// Topics returns the watch's topics, in the order of their names.
func (w *WatchState) Topics() []*WatchedTopic {
	return slices.SortedFunc(maps.Values(w.topics), func(a, b *WatchedTopic) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

// Closed reports whether the watch or its tracker is closed.
func (w *WatchState) Closed() bool { return w.closed }

// setWaived waives or enforces a group for this process, and reports whether that is a change.
func (w *WatchState) setWaived(group string, waived bool) (changed bool) {
	changed = w.waived[group] != waived
	w.waived[group] = waived
	return changed
}

func (w *WatchState) close() { w.closed = true }

func (w *WatchState) add(t *WatchedTopic) { w.topics[t.Name] = t }

// remove drops a topic, unless a newer one of the same name has taken its place.
func (w *WatchState) remove(t *WatchedTopic) {
	if w.topics[t.Name] == t {
		delete(w.topics, t.Name)
	}
}

// Waive waives or enforces a group for a watch, and reports whether that is a change.
func (m *Machine) Waive(w *WatchState, group string, waived bool, now time.Time) (changed bool) {
	changed = w.setWaived(group, waived)
	for _, t := range w.Topics() {
		m.rejudge(t, now)
	}
	return changed
}

// Close stops a watch's readings. From then on it holds every message, waived or not.
func (m *Machine) Close(w *WatchState, now time.Time) {
	w.close()
	for _, t := range w.Topics() {
		m.closeTopic(t, now)
	}
}

// WatchTopic has a watch follow a topic until a matching call of UnwatchTopic.
// If the watch has the topic already, it keeps the dependencies that it has.
func (m *Machine) WatchTopic(w *WatchState, name string, specs []DependencySpec, now time.Time) *WatchedTopic {
	t := w.topics[name]
	if t == nil {
		t = m.openTopic(w, name, specs, now)
	}
	t.addUser()
	return t
}

// UnwatchTopic undoes one call of WatchTopic.
func (m *Machine) UnwatchTopic(t *WatchedTopic, now time.Time) {
	t.removeUser()
	m.endIfUnused(t, now)
}

func (m *Machine) openTopic(w *WatchState, name string, specs []DependencySpec, now time.Time) *WatchedTopic {
	t := newWatchedTopic(w, name, m.retentions)
	for _, spec := range specs {
		d := m.dependency(spec, now)
		if slices.Contains(d.watchers, t) {
			continue // The config names this dependency twice.
		}
		t.addDependency(d)
		m.attach(t, d, now)
	}
	w.add(t)
	if w.closed {
		m.closeTopic(t, now)
	}
	return t
}

// endIfUnused takes a topic from its watch once it has no user and holds no message.
func (m *Machine) endIfUnused(t *WatchedTopic, now time.Time) {
	if t.users == 0 && !t.Holding() {
		m.closeTopic(t, now)
		t.watch.remove(t)
	}
}

// closeTopic stops the readings for a topic, and wakes its messages so that they learn of it.
func (m *Machine) closeTopic(t *WatchedTopic, now time.Time) {
	if t.closed {
		return
	}
	t.close()
	for _, d := range t.dependencies {
		m.detach(t, d, now)
	}
	m.rejudge(t, now)
}
