package core

import "time"

func (t *Tracker) void(a asked) bool { return !a.askedAt.After(t.voidAt) }

func (e CommitsRead) apply(t *Tracker, now time.Time) {
	g := e.from
	if t.void(e.asked) {
		g.discard(now)
		t.plan(g, now)
		return
	}
	g.record(e, now)
	for _, c := range g.commits {
		partitions := e.of[c]
		if len(partitions) == 0 && e.Err == nil {
			continue
		}
		t.endCheck.consider(c, partitions, now)
		for _, d := range t.topics[c.Topic].dependencies {
			if d.reads(c) {
				t.refreshOn(d, c.news, now)
			}
		}
	}
	t.plan(g, now)
	t.plan(t.endCheck, now)
}

func (e EndsRead) apply(t *Tracker, now time.Time) {
	for name, partitions := range e.Share {
		on := t.topics[name]
		if on == nil {
			continue
		}
		answered, void := make([]int32, 0, len(partitions)), t.void(e.asked)
		for i, p := range partitions {
			if !on.takeEnd(p, e.askedAt) {
				continue
			}
			if answered = append(answered, p); !void {
				on.recordEnd(p, e.Offsets[name][i])
			}
		}
		for _, r := range on.readers {
			if !void {
				r.checkClaims(answered, e.Leader, e.askedAt)
			}
			t.endCheck.consider(r.commits, answered, now)
		}
		// This is also what turns behind into stalled, for want of a reading that has news.
		for _, d := range on.dependencies {
			t.refreshOn(d, answered, now)
		}
	}
	t.plan(t.endCheck, now)
}

func (e Described) apply(t *Tracker, now time.Time) {
	if !t.void(e.asked) {
		for _, name := range e.Topics {
			if on := t.topics[name]; on != nil {
				t.describe(on, e.Infos[name], e.askedAt, now)
			}
		}
	}
	for broker, listedAt := range e.Gone {
		t.brokerGone(broker, listedAt, now)
	}
	t.metadata.answered(e.Describe)
	t.plan(t.metadata, now)
}

func (t *Tracker) describe(on *indexed, info TopicInfo, askedAt, now time.Time) {
	followed := !on.seenAt.IsZero()
	news := on.describe(info, askedAt, now)
	if news == noNews && !t.metadata.expects(on.topic) {
		return
	}
	if news == replaced {
		t.voidAt = now
		t.metadata.replaced(on.topic)
		if followed {
			t.ready.Replaced = append(t.ready.Replaced, on.name)
		}
	}
	if news != noNews && on.readable() {
		for _, r := range on.readers {
			r.follow(news)
			r.job.demand(r.commits, everyPartition, now)
		}
	}
	for _, d := range on.dependencies {
		if news == replaced && d.chain != nil {
			d.chain.replaced(on.topic)
		}
		t.refresh(d, now)
	}
}

// brokerGone voids what came from a broker which the others no longer list. If
// it was cut off from the controller, it has been answering with old offsets,
// though not before one of them last listed it.
func (t *Tracker) brokerGone(broker int32, listedAt, now time.Time) {
	t.voidAt = now
	for _, g := range t.groups {
		g.brokerGone(broker, now)
	}
	for d := range t.covers {
		if d.chain != nil {
			d.chain.retract(listedAt.Add(-t.limits.MaxAge)) // That broker may have been slow to hear.
		}
		t.refresh(d, now)
	}
}

func (e TargetRead) apply(t *Tracker, now time.Time) {
	if !t.void(e.asked) {
		e.from.recordTarget(e, now)
	}
	t.answered(e.from, now)
}

func (e ProbesRead) apply(t *Tracker, now time.Time) {
	if !t.void(e.asked) {
		e.stage.recordProbes(e.Results, now)
	}
	t.answered(e.from, now)
}

func (e WaiversRead) apply(t *Tracker, now time.Time) {
	if t.void(e.asked) {
		t.waivers.discard()
	} else if t.waivers.record(e, now) {
		for d, covers := range t.covers {
			for _, c := range covers {
				if c.Watched[0].dependency == d {
					t.rejudge(c, now)
				}
			}
		}
	}
	t.plan(t.waivers, now)
}

func (e RetentionRead) apply(t *Tracker, now time.Time) {
	e.from.record(e.Retention)
	t.plan(e.from, now)
}

func (t *Tracker) answered(c *chain, now time.Time) {
	c.answered()
	if on := t.topics[c.stages[0].Topic]; on != nil {
		for _, d := range on.dependencies {
			if d.chain == c {
				t.refresh(d, now)
			}
		}
	}
}
