package core

import (
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// Step takes an answer from Kafka.
func (t *Tracker) Step(answer Answer, now time.Time) {
	switch e := answer.(type) {
	case CommitsRead:
		t.commitsRead(t.asker(e.ReadCommits).(*group), e, now)
	case EndsRead:
		t.endsRead(e, now)
	case Described:
		t.described(e, now)
	case TargetRead:
		t.targetRead(t.asker(e.ReadTarget).(*chain), e, now)
	case ProbesRead:
		t.probesRead(t.asker(e.ReadProbes).(*chain), e, now)
	case WaiversRead:
		t.waiversRead(e, now)
	case RetentionRead:
		r := t.asker(e.ReadRetention).(*retention)
		r.record(e.Retention)
		t.plan(r, now)
	}
}

func (t *Tracker) sent(r Request, j job) {
	switch j.(type) {
	case *group, *chain, *retention:
		t.askers[r] = j
	}
}

func (t *Tracker) asker(r Request) job {
	defer delete(t.askers, r)
	return t.askers[r]
}

func (t *Tracker) void(a Asked) bool { return !a.At.After(t.voidAt) }

func (t *Tracker) commitsRead(g *group, e CommitsRead, now time.Time) {
	if t.void(e.Asked) {
		g.discard(now)
		t.plan(g, now)
		return
	}
	g.record(e, now)
	for _, c := range g.commits {
		partitions := g.asked[c]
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

func (t *Tracker) endsRead(e EndsRead, now time.Time) {
	for name, partitions := range e.Share {
		on := t.topics[name]
		if on == nil {
			continue
		}
		answered, void := make([]int32, 0, len(partitions)), t.void(e.Asked)
		for i, p := range partitions {
			if !on.takeEnd(p, e.At) {
				continue
			}
			if answered = append(answered, p); !void {
				on.recordEnd(p, e.Offsets[name][i])
			}
		}
		for _, r := range on.readers {
			if !void {
				r.checkClaims(answered, e.Leader, e.At)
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

func (t *Tracker) described(e Described, now time.Time) {
	if !t.void(e.Asked) {
		for _, name := range e.Topics {
			if on := t.topics[name]; on != nil {
				t.describe(on, e.Infos[name], e.At, now)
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
	if !followed && !on.seenAt.IsZero() && !on.hasID() {
		t.ready.WithoutID = append(t.ready.WithoutID, on.name)
	}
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

func (t *Tracker) targetRead(c *chain, e TargetRead, now time.Time) {
	if !t.void(e.Asked) {
		c.recordTarget(e, now)
	}
	t.answered(c, now)
}

func (t *Tracker) probesRead(c *chain, e ProbesRead, now time.Time) {
	if !t.void(e.Asked) {
		c.step.stage.recordProbes(e.Results, now)
	}
	t.answered(c, now)
}

func (t *Tracker) waiversRead(e WaiversRead, now time.Time) {
	if t.void(e.Asked) {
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
