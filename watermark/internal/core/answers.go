package core

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/chain"
	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Step takes an answer from Kafka.
func (t *Machine) Step(answer reading.Answer, now time.Time) {
	void := !answer.AskedAt().After(t.voidAt)
	switch e := answer.(type) {
	case reading.CommitsRead:
		t.commitsRead(e, void, now)
	case reading.EndsRead:
		t.endsRead(e, void, now)
	case reading.StartsRead:
		t.startsRead(e, void, now)
	case reading.MetadataRead:
		t.metadataRead(e, void, now)
	case reading.TargetRead:
		t.chainRead(e.ReadTarget, void, now, func(c *chain.Chain) {
			if doubted := c.RecordTarget(e, now); doubted != nil && t.stages[doubted.Stage] != nil {
				doubted.Doubt()
				t.stages[doubted.Stage].demand(everyPartition, now)
			}
		})
	case reading.ProbesRead:
		t.chainRead(e.ReadProbes, void, now, func(c *chain.Chain) { c.RecordProbes(e, now) })
	case reading.WaiversRead:
		t.waiversRead(e, void, now)
	case reading.RetentionRead:
		t.retentions.record(e)
		t.plan(&t.retentions, now)
	}
}

func (t *Machine) commitsRead(e reading.CommitsRead, void bool, now time.Time) {
	g := t.groups[e.Group]
	if g == nil || g.inFlight != e.ReadCommits {
		return // The group was forgotten meanwhile.
	}
	defer t.plan(g, now)
	if void {
		g.discard(now)
		return
	}
	g.record(e, now)
	for _, s := range g.stages {
		if len(s.asked) > 0 || e.Err != nil {
			t.endCheck.Consider(s.Commits, s.asked, now)
			s.passOnSkips(now)
			t.refreshOn(s.dependencies, s.News(), now)
		}
	}
	t.plan(t.endCheck, now)
}

func (t *Machine) endsRead(e reading.EndsRead, void bool, now time.Time) {
	for name := range e.Share {
		if on := t.topics[name]; on != nil {
			answered := on.RecordEnds(e, void)
			for _, c := range on.Groups() {
				t.endCheck.Consider(c, answered, now)
			}
			// This is also what turns behind into stalled, for want of a reading that has news.
			t.refreshOn(on.dependencies, answered, now)
		}
	}
	t.plan(t.endCheck, now)
}

func (t *Machine) startsRead(e reading.StartsRead, void bool, now time.Time) {
	for name := range e.Share {
		if on := t.topics[name]; on != nil && !void {
			for _, c := range on.RecordStarts(e, now) {
				t.stages[c.Stage].demand(everyPartition, now)
				t.plan(t.stages[c.Stage].group, now)
			}
		}
	}
}

func (t *Machine) metadataRead(e reading.MetadataRead, void bool, now time.Time) {
	concerned := map[*dependency]bool{} // Each is refreshed once, however many of its topics have news.
	for _, name := range e.Topics {
		on := t.topics[name]
		if on == nil || void {
			continue
		}
		changed := t.recordMetadata(on, e.Infos[name], e.At, now)
		if changed {
			for _, d := range on.dependencies {
				concerned[d] = true
			}
		}
	}
	for d := range concerned {
		t.refresh(d, now)
	}
	for broker, listedAt := range e.Gone {
		t.brokerGone(broker, listedAt, now)
	}
	t.metadata.Answered(e.ReadMetadata)
	t.plan(t.metadata, now)
	t.plan(&t.starts, now)
}

// recordMetadata reports whether a verdict on the topic may have changed.
func (t *Machine) recordMetadata(on *followedTopic, info reading.TopicInfo, askedAt, now time.Time) bool {
	seen := on.Seen()
	news, lacking := t.metadata.Record(&on.Topic, info, askedAt, now)
	if !seen && on.Seen() && !on.HasID() {
		t.ready.WithoutID = append(t.ready.WithoutID, on.Name)
	}
	if news == ledger.Replaced {
		t.voidAt = now
		if seen {
			t.ready.Replaced = append(t.ready.Replaced, on.Name)
		}
		for _, d := range on.dependencies {
			if d.chain != nil {
				d.chain.Replaced(&on.Topic)
			}
			if d.held == on {
				d.chainRanges = nil
				d.uncommitted = nil
			}
		}
	}
	if news != ledger.NoNews && on.Readable() {
		for _, c := range on.Groups() {
			t.stages[c.Stage].demand(everyPartition, now)
		}
	}
	return news != ledger.NoNews || lacking
}

// brokerGone voids what came from a broker which the others no longer list. If
// it was cut off from the controller, it has been answering with old offsets,
// though not before one of them last listed it.
func (t *Machine) brokerGone(broker int32, listedAt, now time.Time) {
	t.voidAt = now
	for _, g := range t.groups {
		g.brokerGone(broker, now)
	}
	for d := range t.dependencies {
		if d.chain != nil {
			d.chain.Retract(listedAt.Add(-t.limits.MaxAge)) // That broker may have been slow to hear.
		}
		t.refresh(d, now)
	}
}

func (t *Machine) chainRead(r reading.Request, void bool, now time.Time, record func(*chain.Chain)) {
	d := t.chains[r]
	delete(t.chains, r)
	if void {
		d.chain.Discard()
	} else {
		record(d.chain)
	}
	t.refresh(d, now)
}

func (t *Machine) waiversRead(e reading.WaiversRead, void bool, now time.Time) {
	if void {
		t.waivers.Discard()
	} else if t.waivers.Record(e, now) {
		for d := range t.dependencies {
			for _, c := range d.covers {
				if c.dependencies[0] == d {
					t.rejudge(c, now)
				}
			}
		}
	}
	t.plan(t.waivers, now)
}

// dependencies yields each one once.
func (t *Machine) dependencies(yield func(*dependency) bool) {
	for _, on := range t.topics {
		for _, d := range on.dependencies {
			if d.held == on && !yield(d) {
				return
			}
		}
	}
}

// refresh is called after any news of a dependency.
func (t *Machine) refresh(d *dependency, now time.Time) {
	if d.chain != nil && d.used() {
		d.chain.Advance(now)
		d.markUncommitted()
	}
	for _, c := range d.covers {
		t.refreshHolds(c, d, maps.Keys(c.holds), now)
	}
}

// refreshOn is called after news of some partitions of a stage's topic. On a chain, that may concern any message.
func (t *Machine) refreshOn(dependencies []*dependency, partitions []int32, now time.Time) {
	for _, d := range dependencies {
		if d.chain != nil {
			t.refresh(d, now)
		} else if len(partitions) > 0 {
			for _, c := range d.covers {
				t.refreshHolds(c, d, slices.Values(partitions), now)
			}
		}
	}
}

func (t *Machine) refreshHolds(c *WatchedTopic, d *dependency, partitions iter.Seq[int32], now time.Time) {
	i := slices.Index(c.dependencies, d)
	c.Reports[i].refresh(now)
	changed := false
	for p := range partitions {
		for _, h := range c.holds[p] {
			was := h.heldIn[i]
			if h.refresh(i, now) {
				t.ready.Wake = append(t.ready.Wake, h)
			}
			changed = changed || h.heldIn[i] != was
		}
	}
	if changed {
		t.planCover(c, now) // A hold that was judged anew may wait for any of the dependencies.
	} else {
		t.planDependency(d, now)
	}
}

// rejudge is called after a change of a watch's rules.
func (t *Machine) rejudge(c *WatchedTopic, now time.Time) {
	for h := range c.Holds {
		if h.rejudge(now) {
			t.ready.Wake = append(t.ready.Wake, h)
		}
	}
	t.planCover(c, now)
}
