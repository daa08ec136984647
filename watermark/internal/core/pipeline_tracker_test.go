package core_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const pipelineMaxAge = 5 * time.Second

// pipelineTracker drives the core as the real tracker does, against a world in place of Kafka.
type pipelineTracker struct {
	*pipelineWorld

	core      *core.Machine
	watch     *core.WatchState
	watched   *core.WatchedTopic
	sizes     map[string]*core.WatchedTopic // Of a closed watch, to ask how many partitions a topic is known to have.
	consumers []*pipelineConsumer           // One for each partition of the held topic.
	woken     map[*core.Message]bool
	timerAt   time.Time

	flaky      bool                         // Replies fail, or come late.
	ends       func(*pipelineTopic) []int64 // How a target is read.
	replicated func(*pipelineTopic) []int64 // How the held topic's ends are.
	readAt     map[string]time.Time         // When each group's latest answered reading was begun.

	rewoundAt time.Time
	steps     int           // The requests for targets and probes.
	trail     time.Duration // The longest that a message was held after the last commit that it needed.
	marked    int           // The messages that went as skipped.
	wrong     error
}

// pipelineConsumer is a gated consumer of one partition.
type pipelineConsumer struct {
	next      int64
	cursor    *core.CursorState
	hold      *core.Message
	rechecked int64 // Since the latest rewind.
}

func pipelineTrack(w *pipelineWorld) *pipelineTracker {
	t := &pipelineTracker{
		pipelineWorld: w, core: core.NewMachine(pace.Limits{MaxAge: pipelineMaxAge, ReadsPerSecond: 100}), watch: core.NewWatchState(0),
		sizes: map[string]*core.WatchedTopic{}, woken: map[*core.Message]bool{}, readAt: map[string]time.Time{},
		ends:       func(topic *pipelineTopic) []int64 { return topic.offsets((*pipelineLog).end) },
		replicated: func(topic *pipelineTopic) []int64 { return topic.offsets((*pipelineLog).highWatermark) },
	}
	d := core.DependencySpec{Topic: w.held.name, Origin: w.origin}
	for _, s := range w.stages {
		d.Stages = append(d.Stages, s.name())
	}
	t.watched = t.core.WatchTopic(t.watch, w.held.name, []core.DependencySpec{d}, w.now)
	closed := core.NewWatchState(0)
	t.core.Close(closed, w.now)
	for _, s := range d.Stages {
		t.sizes[s.Topic] = t.core.WatchTopic(closed, s.Topic, []core.DependencySpec{{Topic: s.Topic, Stages: []reading.GroupTopic{s}}}, w.now)
	}
	t.sizes[w.held.name] = t.watched
	return t
}

func (s *pipelineStage) name() reading.GroupTopic {
	return reading.GroupTopic{Topic: s.in.name, Group: s.group}
}

// run lets time pass, and returns the first thing that the core got wrong.
func (t *pipelineTracker) run(d time.Duration) error {
	over := false
	t.after(0, func() {})
	t.after(d, func() { over = true })
	for !over && t.wrong == nil {
		t.next()
		t.poll()
		for p := len(t.consumers); p < len(t.held.logs); p++ {
			t.consumers = append(t.consumers, &pipelineConsumer{cursor: core.NewCursorState(t.watched, int32(p), core.Recipient{})})
		}
		for p, consumer := range t.consumers {
			t.consume(int32(p), consumer)
		}
		t.poll()
	}
	return t.wrong
}

func (t *pipelineTracker) tick() time.Time {
	t.now = t.now.Add(1)
	return t.now
}

func (t *pipelineTracker) poll() {
	ready := t.core.Ready(t.tick())
	for _, h := range ready.Wake {
		t.woken[h] = true
	}
	for _, request := range ready.Requests {
		switch r := request.(type) {
		case *reading.ReadMetadata:
			t.describe(r, func(reading.MetadataRead) {})
		case *reading.ReadCommits:
			t.readCommits(r)
		case *reading.ReadEnds:
			t.readEnds(r)
		case *reading.ReadStarts:
			t.readStarts(r)
		case *reading.ReadTarget:
			t.readTarget(r)
		case *reading.ReadProbes:
			t.readProbes(r)
		}
	}
	if !ready.Next.Equal(t.timerAt) && !ready.Next.Equal(pace.Never) {
		t.after(max(ready.Next.Sub(t.now), 0), func() {})
	}
	t.timerAt = ready.Next
}

func (t *pipelineTracker) step(e reading.Answer) {
	t.core.Step(e, t.tick())
	t.recheck()
}

func (t *pipelineTracker) brokerGone(broker int32, listedAt time.Time) {
	t.step(reading.MetadataRead{ReadMetadata: &reading.ReadMetadata{}, Gone: map[int32]time.Time{broker: listedAt}})
}

// request looks at the world at some moment between now and the answer.
func (t *pipelineTracker) request(look, answer func()) {
	leg := 2 * time.Millisecond
	if t.flaky && t.oneIn(12) {
		leg = 700 * time.Millisecond
	}
	t.after(t.upTo(leg), func() {
		look()
		t.after(t.upTo(leg), answer)
	})
}

func (t *pipelineTracker) fault(odds int) error {
	if t.flaky && t.oneIn(odds) {
		return errInjected
	}
	return nil
}

func (t *pipelineTracker) describe(r *reading.ReadMetadata, then func(reading.MetadataRead)) {
	e := reading.MetadataRead{ReadMetadata: r, Infos: map[string]reading.TopicInfo{}}
	t.request(func() {
		for _, name := range r.Topics {
			info := reading.TopicInfo{ID: [16]byte{1}, Partitions: len(t.topics[name].logs), Err: t.fault(30)}
			if known := t.sizes[name].Report.Partitions(); known > 1 && t.fault(10) != nil {
				info.Partitions = known - 1 // This broker is behind the others.
			}
			e.Infos[name] = info
		}
	}, func() {
		t.step(e)
		then(e)
	})
}

func (t *pipelineTracker) offsets(partitions reading.Partitions, of func(*pipelineLog) reading.Offset) map[string][]reading.Offset {
	offsets := map[string][]reading.Offset{}
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		for _, p := range partitions[name] {
			offsets[name] = append(offsets[name], of(t.topics[name].logs[p]))
		}
	}
	return offsets
}

func (t *pipelineTracker) readCommits(r *reading.ReadCommits) {
	e, askedAt := reading.CommitsRead{ReadCommits: r}, t.now
	t.request(func() {
		e.Coordinator, e.Err = int32(t.IntN(3)), t.fault(30)
		e.Offsets = t.offsets(r.Partitions, func(l *pipelineLog) reading.Offset { return reading.Offset{Offset: l.committed, Err: t.fault(60)} })
	}, func() {
		if e.Err == nil {
			t.readAt[r.Group] = askedAt
		}
		t.step(e)
	})
}

func (t *pipelineTracker) readEnds(r *reading.ReadEnds) {
	e := reading.EndsRead{ReadEnds: r, Share: r.Partitions}
	t.request(func() {
		e.Offsets = t.offsets(r.Partitions, func(l *pipelineLog) reading.Offset {
			return reading.Offset{Offset: l.highWatermark(), Err: t.fault(30)}
		})
	}, func() { t.step(e) })
}

func (t *pipelineTracker) readStarts(r *reading.ReadStarts) {
	e := reading.StartsRead{ReadStarts: r, Share: r.Partitions}
	t.request(func() {
		e.Offsets = t.offsets(r.Partitions, func(l *pipelineLog) reading.Offset { return reading.Offset{Offset: l.start, Err: t.fault(30)} })
	}, func() { t.step(e) })
}

func (t *pipelineTracker) readTarget(r *reading.ReadTarget) {
	t.steps++
	t.describe(&r.ReadMetadata, func(described reading.MetadataRead) {
		info := described.Infos[r.Topics[0]]
		e := reading.TargetRead{ReadTarget: r, Err: errors.Join(info.Err, t.fault(20))}
		t.request(func() {
			read := t.ends
			if r.Replicated {
				read = t.replicated
			}
			if e.Err == nil {
				e.Ends = read(t.topics[r.Topics[0]])[:info.Partitions]
			}
		}, func() { t.step(e) })
	})
}

func (t *pipelineTracker) readProbes(r *reading.ReadProbes) {
	t.steps++
	e := reading.ProbesRead{ReadProbes: r, Results: slices.Clone(r.Probes)}
	t.request(func() {
		for i := range e.Results {
			probe := &e.Results[i]
			probe.To, probe.Stop = t.topics[r.Topic].logs[probe.Partition].probe(probe.From)
			probe.Err = t.fault(15)
			if probe.Err != nil {
				probe.To, probe.Stop = min(probe.To, probe.From+1), reading.AtEnd
			}
		}
	}, func() { t.step(e) })
}

// consume takes the partition's messages in order, and judges a held one again only when it is woken.
func (t *pipelineTracker) consume(p int32, c *pipelineConsumer) {
	for l := t.held.logs[p]; c.next < l.end() && c.next < l.stable(); c.next++ {
		message := l.records[c.next]
		if message.void() {
			continue
		}
		if c.hold == nil {
			q := reading.Query{Partition: p, Offset: c.next}
			t.core.Arrive(c.cursor, &q, time.Time{}, 0, t.tick())
			c.hold = core.NewMessage(c.cursor, q, time.Time{})
		} else if !t.woken[c.hold] {
			return
		}
		delete(t.woken, c.hold)
		v := t.judge(c.hold.Query, false)
		early, released := t.core.Release(c.hold, t.now)
		if released != (v.State == reading.Clear) {
			t.wrong = fmt.Errorf("released is %t on %+v", released, v)
		} else if !released {
			return
		}
		if early != nil {
			t.marked++
			if s := early.Behind[0]; early.CanRecheck() || !t.topics[s.Stage.Topic].logs[s.Partition].overtaken {
				t.wrong = fmt.Errorf("marked for nothing: %+v", s.Verdict)
			}
		}
		t.trail = max(t.trail, min(t.now.Sub(t.neededAt(message)), t.now.Sub(c.hold.Since)))
		c.hold = nil
	}
}

// neededAt returns when the last commit was made that the message had to wait for.
func (t *pipelineTracker) neededAt(message *pipelineRecord) time.Time {
	if !t.origin {
		return message.doneAt()
	}
	var last time.Time
	for p, end := range message.origin {
		// Records reach the end of the chain nearly in order, so the latest few decide.
		for _, r := range t.stages[0].in.logs[p].records[max(end-8, 0):end] {
			if at := r.doneAt(); at.After(last) {
				last = at
			}
		}
	}
	return last
}

// judge checks the core's verdict against the ground truth.
func (t *pipelineTracker) judge(q reading.Query, current bool) reading.Verdict {
	v := t.watched.Report.Dependencies[0].Judge(q, t.now)
	switch v.State {
	case reading.Clear:
		if !t.mayPass(t.held.logs[q.Partition].records[q.Offset], current) {
			t.wrong = fmt.Errorf("early: partition %d offset %d (counting rewinds: %t)", q.Partition, q.Offset, current)
		}
		for _, s := range t.stages {
			if t.now.Sub(t.readAt[s.group]) > pipelineMaxAge {
				t.wrong = fmt.Errorf("released on no recent reading of %s", s.group)
			}
		}
	case reading.DeletedUnread:
		if !t.topics[v.Stage.Topic].logs[v.Partition].overtaken {
			t.wrong = fmt.Errorf("false alarm: %+v", v)
		}
	}
	return v
}

// rewound has every message delivered again, to be judged by readings begun after now.
func (t *pipelineTracker) rewound() {
	t.rewoundAt = t.tick()
	for p, consumer := range t.consumers {
		consumer.rechecked = 0
		cursor := core.NewCursorState(t.watched, int32(p), core.Recipient{})
		t.core.Arrive(cursor, &reading.Query{Partition: int32(p)}, time.Time{}, 0, t.now)
	}
}

func (t *pipelineTracker) recheck() {
	if t.rewoundAt.IsZero() {
		return
	}
	for p, consumer := range t.consumers {
		for ; consumer.rechecked < consumer.next; consumer.rechecked++ {
			q := reading.Query{Partition: int32(p), Offset: consumer.rechecked, NotBefore: t.rewoundAt, Since: t.now}
			if !t.held.logs[p].records[q.Offset].void() && t.judge(q, true).State != reading.Clear {
				break
			}
		}
	}
}

// holding returns the verdict on each partition whose last message would be held if it came again.
func (t *pipelineTracker) holding() []reading.Verdict {
	var verdicts []reading.Verdict
	for p, l := range t.held.logs {
		q := reading.Query{Partition: int32(p), Offset: l.end() - 1, Since: t.now}
		for q.Offset >= 0 && l.records[q.Offset].void() {
			q.Offset--
		}
		if q.Offset < 0 {
			continue
		}
		if v := t.judge(q, false); v.State != reading.Clear || t.consumers[p].hold != nil {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}
