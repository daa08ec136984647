package core

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// forgetAfter is how long a dependency is kept, unread, after its last use. A rebalance or a next caller finds it still there.
const forgetAfter = time.Second

// A topic, a group and a stage are kept for as long as a dependency has them, and are
// read for as long as one of those is in use: that is, has a cover.

// followedTopic is a topic and the dependencies that hold it, or have it in a stage.
type followedTopic struct {
	ledger.Topic

	dependencies []*dependency
}

func anyUsed(dependencies []*dependency) bool {
	return slices.ContainsFunc(dependencies, (*dependency).used)
}

func without[E comparable](all []E, gone E) []E {
	return slices.DeleteFunc(all, func(e E) bool { return e == gone })
}

func (t *Machine) topic(name string) *followedTopic {
	if t.topics[name] == nil {
		t.topics[name] = &followedTopic{Topic: ledger.Topic{Name: name}}
	}
	return t.topics[name]
}

func (t *Machine) stage(name reading.GroupTopic, now time.Time) *followedStage {
	if t.stages[name] == nil {
		g := t.groups[name.Group]
		if g == nil {
			g = &group{GroupCounts: GroupCounts{Name: name.Group}, coordinator: -1, awaited: &t.awaited, schedule: pace.NewSchedule(t.limits, len(t.groups), now)}
			t.groups[name.Group] = g
			t.jobs = append(t.jobs, g)
		}
		t.stages[name] = &followedStage{Commits: t.topic(name.Topic).Follow(name.Group, t.limits.MaxAge), group: g}
		g.stages = append(g.stages, t.stages[name])
	}
	return t.stages[name]
}

// dependency finds or adds one.
func (t *Machine) dependency(spec DependencySpec, now time.Time) *dependency {
	if first := t.stages[spec.Stages[0]]; first != nil {
		if i := slices.IndexFunc(first.dependencies, spec.describes); i >= 0 {
			return first.dependencies[i]
		}
	}
	d := &dependency{DependencySpec: spec, held: t.topic(spec.heldTopic())}
	d.addTopic(d.held)
	for _, name := range spec.Stages {
		s := t.stage(name, now)
		d.stages = append(d.stages, s)
		s.dependencies = append(s.dependencies, d)
		d.addTopic(t.topics[name.Topic])
	}
	d.link(t.limits, now)
	if d.chain != nil {
		t.jobs = append(t.jobs, d)
	}
	return d
}

func (d *dependency) addTopic(on *followedTopic) {
	if n := len(on.dependencies); n == 0 || on.dependencies[n-1] != d {
		d.topics = append(d.topics, on)
		on.dependencies = append(on.dependencies, d)
	}
}

// attach has a dependency read for a cover.
func (t *Machine) attach(c *WatchedTopic, d *dependency, now time.Time) {
	for _, s := range d.stages {
		if !anyUsed(s.dependencies) {
			s.demand(everyPartition, now)
		}
	}
	d.covers = append(d.covers, c)
	if len(d.covers) == 1 {
		delete(t.unused, d)
		t.switched(d, now)
	}
}

func (t *Machine) detach(c *WatchedTopic, d *dependency, now time.Time) {
	d.covers = without(d.covers, c)
	if !d.used() {
		t.unused[d] = now
		t.forgetAt = pace.Earliest(t.forgetAt, now.Add(2*forgetAfter))
		t.ready.Next = pace.Earliest(t.ready.Next, t.forgetAt)
		t.switched(d, now)
	}
}

// switched is called after a dependency's coming into use, or going out of it.
func (t *Machine) switched(d *dependency, now time.Time) {
	for _, on := range d.topics {
		t.metadata.Follow(&on.Topic, anyUsed(on.dependencies), now)
	}
	if d.chain != nil {
		d.chain.Run(d.used(), now)
	}
	t.starts.follow(d)
	t.plan(&t.starts, now)
	t.plan(t.metadata, now)
	t.planDependency(d, now)
}

// forget drops the dependencies that have been unused for a while, and all that only they needed.
// One that knows what couldn't be found out again stays, with nothing else that it knew.
func (t *Machine) forget(now time.Time) {
	ended := map[job]bool{}
	for d, since := range t.unused {
		if now.Sub(since) < forgetAfter {
			continue
		}
		delete(t.unused, d)
		d.expire()
		if !d.remembers() {
			t.drop(d, ended)
		}
	}
	t.jobs = slices.DeleteFunc(t.jobs, func(j job) bool { return ended[j] })
	t.forgetAt = pace.Never
	if len(t.unused) > 0 {
		t.forgetAt = now.Add(forgetAfter)
	}
}

func (t *Machine) drop(d *dependency, ended map[job]bool) {
	ended[d] = true
	for _, s := range d.stages {
		s.dependencies = without(s.dependencies, d)
		if len(s.dependencies) > 0 {
			continue
		}
		delete(t.stages, s.Stage)
		s.Topic.Forget(s.Commits)
		s.group.stages = without(s.group.stages, s)
		if len(s.group.stages) == 0 {
			delete(t.groups, s.group.Name)
			ended[s.group] = true
			t.ready.ForgottenGroups = append(t.ready.ForgottenGroups, s.group.Name)
		}
	}
	for _, on := range d.topics {
		on.dependencies = without(on.dependencies, d)
		if len(on.dependencies) == 0 {
			delete(t.topics, on.Name)
			t.ready.ForgottenTopics = append(t.ready.ForgottenTopics, on.Name)
		}
	}
}
