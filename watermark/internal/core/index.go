package core

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// This file keeps the machine's index. A topic, a group or a stage is kept for as long as
// a dependency has it, and is read for as long as one of those dependencies is in use.

// forgetAfter is how long a dependency is kept, unread, after its last use.
// A watch that comes back after a rebalance, or the next caller of Wait, finds it still there.
const forgetAfter = time.Second

// followedTopic is what is known of a topic, with the dependencies that hold its messages or have it in a stage.
type followedTopic struct {
	ledger.Topic

	dependents dependents
}

// dependents lists the dependencies that need a topic or a stage.
type dependents []*dependency

func (all *dependents) add(d *dependency)    { *all = append(*all, d) }
func (all *dependents) remove(d *dependency) { *all = without(*all, d) }

func (all *dependents) anyUsed() bool { return slices.ContainsFunc(*all, (*dependency).used) }

// without removes an element from a slice, in place.
func without[E comparable](all []E, gone E) []E {
	return slices.DeleteFunc(all, func(e E) bool { return e == gone })
}

// topic finds or adds a topic.
func (m *Machine) topic(name string) *followedTopic {
	if m.topics[name] == nil {
		m.topics[name] = &followedTopic{Topic: ledger.Topic{Name: name}}
	}
	return m.topics[name]
}

// group finds or adds a group.
func (m *Machine) group(name string, now time.Time) *group {
	if g := m.groups[name]; g != nil {
		return g
	}
	schedule := pace.NewSchedule(m.limits, len(m.groups), now)
	g := newGroup(name, schedule, &m.awaitedGroups)
	m.groups[name] = g
	m.jobs = append(m.jobs, g)
	return g
}

// stage finds or adds a stage, with its group and its topic.
func (m *Machine) stage(name reading.GroupTopic, now time.Time) *followedStage {
	if s := m.stages[name]; s != nil {
		return s
	}
	g := m.group(name.Group, now)
	commits := m.topic(name.Topic).Follow(name.Group, m.limits.MaxAge)
	s := &followedStage{Commits: commits, group: g}
	m.stages[name] = s
	g.addStage(s)
	return s
}

// dependency finds or adds a dependency, with all its stages.
func (m *Machine) dependency(spec DependencySpec, now time.Time) *dependency {
	if first := m.stages[spec.Stages[0]]; first != nil {
		if i := slices.IndexFunc(first.dependents, spec.describes); i >= 0 {
			return first.dependents[i]
		}
	}

	var stages []*followedStage
	for _, name := range spec.Stages {
		stages = append(stages, m.stage(name, now))
	}
	d := newDependency(spec, m.topicsOf(spec), stages, m.limits, now)
	for _, s := range d.stages {
		s.dependents.add(d)
	}
	for _, topic := range d.topics {
		topic.dependents.add(d)
	}
	if d.chain != nil {
		m.jobs = append(m.jobs, d)
	}
	return d
}

// topicsOf finds or adds a dependency's held topic and then each stage's, and returns them once each.
func (m *Machine) topicsOf(spec DependencySpec) []*followedTopic {
	held := spec.heldTopicName()
	topics := []*followedTopic{m.topic(held)}
	seen := map[string]bool{held: true}
	for _, s := range spec.Stages {
		if !seen[s.Topic] {
			seen[s.Topic] = true
			topics = append(topics, m.topic(s.Topic))
		}
	}
	return topics
}

// allDependencies yields each dependency once, whether or not it is in use.
func (m *Machine) allDependencies(yield func(*dependency) bool) {
	for _, topic := range m.topics {
		for _, d := range topic.dependents {
			if d.heldTopic == topic && !yield(d) {
				return
			}
		}
	}
}

// attach has a dependency read for a watch's topic. A stage that nothing was reading gets a whole reading at once.
func (m *Machine) attach(t *WatchedTopic, d *dependency, now time.Time) {
	for _, s := range d.stages {
		if !s.dependents.anyUsed() {
			s.demand(everyPartition, now)
		}
	}
	wasUsed := d.used()
	d.addWatcher(t)
	if !wasUsed {
		delete(m.unusedSince, d)
		m.useChanged(d, now)
	}
}

// detach undoes attach.
func (m *Machine) detach(t *WatchedTopic, d *dependency, now time.Time) {
	d.removeWatcher(t)
	if d.used() {
		return
	}
	m.unusedSince[d] = now
	m.forgetAt = pace.Earliest(m.forgetAt, now.Add(2*forgetAfter))
	m.readyBy(m.forgetAt)
	m.useChanged(d, now)
}

// useChanged starts the jobs for a dependency that has come into use, or stops them for one that has gone out of it.
func (m *Machine) useChanged(d *dependency, now time.Time) {
	for _, topic := range d.topics {
		m.metadata.Follow(&topic.Topic, topic.dependents.anyUsed(), now)
	}
	if d.chain != nil {
		d.chain.Run(d.used(), now)
	}
	m.starts.follow(d)
	m.plan(m.starts, now)
	m.plan(m.metadata, now)
	m.planDependency(d, now)
}

// forget drops the dependencies that have been unused for a while, and all that only they needed.
// A dependency that knows what couldn't be found out again stays, but loses its readings.
func (m *Machine) forget(now time.Time) {
	ended := map[job]bool{}
	for d, since := range m.unusedSince {
		if now.Sub(since) < forgetAfter {
			continue
		}
		delete(m.unusedSince, d)
		d.expire()
		if !d.remembers() {
			m.drop(d, ended)
		}
	}
	m.jobs = slices.DeleteFunc(m.jobs, func(j job) bool { return ended[j] })

	m.forgetAt = pace.Never
	if len(m.unusedSince) > 0 {
		m.forgetAt = now.Add(forgetAfter)
	}
}

// drop takes a dependency out of the index, and adds the jobs that end with it to ended.
func (m *Machine) drop(d *dependency, ended map[job]bool) {
	ended[d] = true
	for _, s := range d.stages {
		s.dependents.remove(d)
		if len(s.dependents) == 0 {
			m.dropStage(s, ended)
		}
	}
	for _, topic := range d.topics {
		topic.dependents.remove(d)
		if len(topic.dependents) == 0 {
			delete(m.topics, topic.Name)
			m.ready.ForgottenTopics = append(m.ready.ForgottenTopics, topic.Name)
		}
	}
}

// dropStage takes a stage out of the index, and its group too if that has no other.
func (m *Machine) dropStage(s *followedStage, ended map[job]bool) {
	delete(m.stages, s.Stage)
	s.Topic.Forget(s.Commits)
	g := s.group
	g.removeStage(s)
	if len(g.stages) == 0 {
		delete(m.groups, g.Name)
		ended[g] = true
		m.ready.ForgottenGroups = append(m.ready.ForgottenGroups, g.Name)
	}
}
