package core

import (
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// forgetAfter is how long a dependency is kept, unread, after its last use. A rebalance or a next caller finds it still there.
const forgetAfter = time.Second

// index has, by topic, all that an event on the topic concerns.
type index map[string]*indexed

type indexed struct {
	*topic

	retention    *retention
	readers      []reader
	dependencies []*dependency // Those that hold it, or have it in a stage.
}

func (t *Tracker) topic(name string) *indexed {
	if t.topics[name] == nil {
		on := &indexed{topic: &topic{name: name}, retention: &retention{topic: name, holds: map[*Hold]struct{}{}, due: Never}}
		t.topics[name], t.jobs = on, append(t.jobs, on.retention)
	}
	return t.topics[name]
}

func (on *indexed) addReader(r reader)          { on.readers = append(on.readers, r) }
func (on *indexed) addDependency(d *dependency) { on.dependencies = append(on.dependencies, d) }

// drop removes some dependencies, and the readers that only they had.
func (on *indexed) drop(gone map[*dependency]bool) {
	on.dependencies = slices.DeleteFunc(on.dependencies, func(d *dependency) bool { return gone[d] })
	read := map[*commits]bool{}
	for _, d := range on.dependencies {
		for _, r := range d.readers {
			read[r.commits] = true
		}
	}
	on.readers = slices.DeleteFunc(on.readers, func(r reader) bool { return !read[r.commits] })
}

// dependency finds or adds one.
func (t *Tracker) dependency(spec Dependency, now time.Time) *dependency {
	held := t.topic(spec.held())
	for _, d := range held.dependencies {
		if d.equal(spec) {
			return d
		}
	}
	var readers []reader
	for _, s := range spec.Stages {
		readers = append(readers, t.reader(s, now))
	}
	d := newDependency(spec, held.topic, readers, t.limits)
	for _, topic := range d.topics() {
		t.topics[topic.name].addDependency(d)
	}
	if d.chain != nil {
		t.jobs = append(t.jobs, d.chain)
	}
	return d
}

func (t *Tracker) reader(s Stage, now time.Time) reader {
	on := t.topic(s.Topic)
	for _, r := range on.readers {
		if r.Group == s.Group {
			return r
		}
	}
	g := t.groups[s.Group]
	if g == nil {
		g = &group{GroupCounts: GroupCounts{Name: s.Group}, coordinator: -1, awaited: &t.awaited, schedule: newSchedule(t.limits, now)}
		t.groups[s.Group], t.jobs = g, append(t.jobs, g)
	}
	r := reader{&commits{Stage: s, topic: on.topic, maxAge: t.limits.MaxAge}, g}
	r.follow(changed)
	g.add(r.commits)
	on.addReader(r)
	return r
}

// attach has a dependency read for a cover.
func (t *Tracker) attach(c *Cover, d *dependency, now time.Time) {
	if t.covers[d] = append(t.covers[d], c); !d.used() {
		delete(t.unused, d)
		t.use(d, +1, now)
	}
}

func (t *Tracker) detach(c *Cover, d *dependency, now time.Time) {
	if t.covers[d] = slices.DeleteFunc(t.covers[d], func(other *Cover) bool { return other == c }); len(t.covers[d]) == 0 {
		delete(t.covers, d)
		t.use(d, -1, now)
		t.unused[d], t.forgetAt = now, earliest(t.forgetAt, now.Add(2*forgetAfter))
		t.ready.Next = earliest(t.ready.Next, t.forgetAt)
	}
}

func (t *Tracker) use(d *dependency, delta int, now time.Time) {
	d.use(delta, now)
	for _, topic := range d.topics() {
		t.metadata.follow(topic, now)
	}
	t.plan(t.metadata, now)
	t.planDependency(d, now)
}

// forget drops the dependencies that have been unused for a while, and all that only they needed.
// One that knows what couldn't be found out again stays, with nothing else that it knew.
func (t *Tracker) forget(now time.Time) {
	gone, topics, groups := map[*dependency]bool{}, map[*indexed]bool{}, map[*group]bool{}
	for d, since := range t.unused {
		if now.Sub(since) < forgetAfter {
			continue
		}
		delete(t.unused, d)
		d.expire()
		gone[d] = !d.remembers()
		for _, topic := range d.topics() {
			topics[t.topics[topic.name]] = true
		}
		for _, r := range d.readers {
			groups[r.job] = true
		}
	}
	if t.forgetAt = Never; len(t.unused) > 0 {
		t.forgetAt = now.Add(forgetAfter)
	}

	ended := map[job]bool{}
	for d := range gone {
		ended[d.chain] = gone[d]
	}
	for on := range topics {
		if on.drop(gone); len(on.dependencies) == 0 {
			delete(t.topics, on.name)
			ended[on.retention] = true
			t.ready.ForgottenTopics = append(t.ready.ForgottenTopics, on.name)
		}
	}
	for g := range groups {
		g.keep(func(c *commits) bool {
			return t.topics[c.Topic] != nil && slices.Contains(t.topics[c.Topic].readers, reader{c, g})
		})
		if ended[g] = len(g.commits) == 0; ended[g] {
			delete(t.groups, g.Name)
			t.ready.ForgottenGroups = append(t.ready.ForgottenGroups, g.Name)
		}
	}
	t.jobs = slices.DeleteFunc(t.jobs, func(j job) bool { return ended[j] })
}
