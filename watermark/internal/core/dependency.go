package core

import (
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// Dependency is the stages that a message on Topic waits for.
type Dependency struct {
	Topic  string
	Stages []Stage
	// Origin means that the first stage reads what Topic is made from.
	Origin bool
	// CatchUp means that callers wait in place of messages. The nth is offset n of partition 0.
	CatchUp bool
}

// held returns the topic of the messages that wait. Callers have none, and the first stage's stands in.
func (d Dependency) held() string {
	if d.CatchUp {
		return d.Stages[0].Topic
	}
	return d.Topic
}

func (d Dependency) equal(e Dependency) bool {
	return d.Topic == e.Topic && d.Origin == e.Origin && d.CatchUp == e.CatchUp && slices.Equal(d.Stages, e.Stages)
}

// dependency judges messages. With a single stage on the held topic it is direct,
// and that stage's commits are the watermark. Otherwise it is a chain; see chain.go.
type dependency struct {
	Dependency
	usage

	held    *topic
	readers []reader // One for each stage.
	first   *commits // The first stage's, if they are offsets of the messages that wait.
	chain   *chain
}

// reader is a stage's commits, and the job that reads them.
type reader struct {
	*commits

	job *group
}

func newDependency(spec Dependency, held *topic, readers []reader, limits Limits) *dependency {
	d := &dependency{Dependency: spec, held: held, readers: readers}
	var from source
	switch {
	case spec.CatchUp:
		from = &callers{}
	case spec.Origin:
		from = &heldEnds{topicEnds: topicEnds{topic: held}}
	default:
		d.first, readers = readers[0].commits, readers[1:]
		from = &firstCommits{commits: d.first}
	}
	if len(readers) > 0 {
		d.chain = newChain(from, readers, spec.CatchUp, limits)
	}
	return d
}

// topics returns the held topic and each stage's, once each.
func (d *dependency) topics() []*topic {
	topics := []*topic{d.held}
	for _, r := range d.readers {
		if !slices.Contains(topics, r.topic) {
			topics = append(topics, r.topic)
		}
	}
	return topics
}

func (d *dependency) reads(c *commits) bool {
	return slices.ContainsFunc(d.readers, func(r reader) bool { return r.commits == c })
}

// judge says whether a message may pass, and if not, why not.
func (d *dependency) judge(q Query, now time.Time) Verdict {
	var v Verdict
	if d.chain == nil {
		v = d.first.reached(q.Partition, q.needed(), q.NotBefore, q.Since, now)
	} else {
		v = d.chain.judge(q, now)
	}
	if !d.CatchUp && d.held.predates(q) {
		v.State, v.Err = TopicReplaced, errReplaced
	}
	return v
}

// idle says how a partition stands with no message held.
func (d *dependency) idle(p int32, now time.Time) Verdict {
	v := d.judge(Query{Partition: p, Offset: None, Since: now}, now)
	if v.State == Clear && d.chain != nil {
		return d.chain.pending(p, v, now)
	}
	return v
}

// watermark returns the first offset of a partition that would be held, or None if all would.
func (d *dependency) watermark(p int32, now time.Time) int64 {
	var watermark int64
	if d.chain == nil {
		watermark, _ = d.first.believed(p, now)
	} else {
		watermark = at(d.chain.watermark(), p)
	}
	state := d.judge(Query{Partition: p, Offset: max(watermark-1, None), Since: now}, now).State
	if state != Clear && state != Rewound {
		return None
	}
	return watermark
}

// end returns where a partition of the held topic was last seen to end.
func (d *dependency) end(p int32) int64 {
	switch {
	case d.Origin && !d.CatchUp:
		return at(d.chain.source.(*heldEnds).offsets, p)
	case d.held.has(p):
		return d.held.ends[p].offset
	}
	return None
}

// needs returns the partition of a stage's topic that matters to a message on partition p.
func (d *dependency) needs(stage int, p int32) int32 {
	if stage == 0 && d.first != nil {
		return p
	}
	return everyPartition
}

// demand asks for all that a query needs whose NotBefore is now.
func (d *dependency) demand(q Query, now time.Time) {
	for i, r := range d.readers {
		r.job.demand(r.commits, d.needs(i, q.Partition), now)
	}
	if d.first != nil {
		d.first.wantCheck(q.Partition, now)
	}
	if d.chain != nil {
		d.chain.demand(q, now)
	}
}

// wait counts the messages that it holds on a partition up or down by one.
func (d *dependency) wait(p int32, delta int, now time.Time) {
	for i, r := range d.readers {
		r.job.wait(r.commits, d.needs(i, p), delta, now)
	}
	if d.chain != nil {
		d.chain.wait(delta)
	}
}

// use starts its readings with a delta of 1, and stops them with -1.
func (d *dependency) use(delta int, now time.Time) {
	d.usage.use(delta)
	for _, t := range d.topics() {
		t.use(delta)
	}
	for _, r := range d.readers {
		if !r.used() {
			r.job.demand(r.commits, everyPartition, now)
		}
		r.use(delta)
	}
	if d.chain != nil {
		d.chain.run(d.used(), now)
	}
}

// expire follows a time out of use, for what no other dependency has kept up to date.
func (d *dependency) expire() {
	for _, t := range d.topics() {
		if !t.used() {
			t.expire()
		}
	}
	for _, r := range d.readers {
		if !r.used() {
			r.expire()
		}
	}
}

// remembers reports whether it knows something that couldn't be found out again.
func (d *dependency) remembers() bool {
	return slices.ContainsFunc(d.readers, func(r reader) bool { return r.hasFinding() }) || d.chain != nil && d.chain.hasProof()
}

// at returns offsets[p], or None if there is no such partition.
func at(offsets []int64, p int32) int64 {
	if p < 0 || int(p) >= len(offsets) {
		return None
	}
	return offsets[p]
}
