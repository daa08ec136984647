package core

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// This file finds the held messages that some news may release, and has their callers woken.
// It releases none itself: a caller that is woken goes through [Machine.Release] again.

// refresh is called after news of a dependency that may concern any partition.
func (m *Machine) refresh(d *dependency, now time.Time) {
	if d.chain != nil && d.used() {
		d.chain.Advance(now)
		d.markUncommitted()
	}
	for _, t := range d.watchers {
		m.refreshHeld(t, d, maps.Keys(t.held), now)
	}
}

// refreshPartitions is called after news of some partitions of a stage's topic. On a chain, that may concern any message.
func (m *Machine) refreshPartitions(all dependents, partitions []int32, now time.Time) {
	for _, d := range all {
		switch {
		case d.chain != nil:
			m.refresh(d, now)
		case len(partitions) > 0:
			for _, t := range d.watchers {
				m.refreshHeld(t, d, slices.Values(partitions), now)
			}
		}
	}
}

// refreshHeld gives a dependency's news to the messages that one watch holds on some partitions.
func (m *Machine) refreshHeld(t *WatchedTopic, d *dependency, partitions iter.Seq[int32], now time.Time) {
	i := slices.Index(t.dependencies, d)
	t.Report.noteNews(i, now)

	changed := false
	for p := range partitions {
		for _, msg := range t.held[p] {
			before := msg.heldIn[i]
			wake := msg.refresh(i, now)
			if wake {
				m.ready.Wake = append(m.ready.Wake, msg)
			}
			changed = changed || msg.heldIn[i] != before
		}
	}
	if changed {
		m.planTopic(t, now) // A message that was judged anew may wait for any of the dependencies.
	} else {
		m.planDependency(d, now)
	}
}

// rejudge judges all of a topic's held messages anew, after its watch's rules have changed.
func (m *Machine) rejudge(t *WatchedTopic, now time.Time) {
	for msg := range t.allHeld {
		wake := msg.rejudge(now)
		if wake {
			m.ready.Wake = append(m.ready.Wake, msg)
		}
	}
	m.planTopic(t, now)
}

// rejudgeAll calls rejudge for every watched topic. It reaches each once, through its first dependency.
func (m *Machine) rejudgeAll(now time.Time) {
	for d := range m.allDependencies {
		for _, t := range d.watchers {
			if t.dependencies[0] == d {
				m.rejudge(t, now)
			}
		}
	}
}
