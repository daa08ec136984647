package core_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
)

const pipelineMaxAge = 5 * time.Second

var errPipeline = errors.New("injected")

// pipelineTracker drives a board as the real tracker does, against a world in place of Kafka.
type pipelineTracker struct {
	*pipelineWorld

	board *core.Board
	route *core.Route
	jobs  []*pipelineJob
	lanes []*pipelineLane // One for each partition of the held topic.

	flaky  bool                         // Replies fail, or come late.
	ends   func(*pipelineTopic) []int64 // How a target is read.
	listed map[string]int               // The most partitions that the board has been told of.
	readAt map[string]time.Time         // When each group's latest answered reading was begun.

	rewoundAt time.Time
	steps     int
	trail     time.Duration // The longest that a message was held after the last commit that it needed.
	wrong     error
}

// pipelineJob looks at its due time only when its bell or its timer says so, so a missing ring shows.
type pipelineJob struct {
	bell  core.Bell
	due   func(time.Time) time.Time
	begin func(done func())
	busy  bool
	wake  time.Time
}

// pipelineLane is a gated consumer of one partition.
type pipelineLane struct {
	next      int64
	waiter    *core.Waiter
	notBefore time.Time
	rechecked int64 // Since the latest rewind.
}

func pipelineTrack(w *pipelineWorld) *pipelineTracker {
	t := &pipelineTracker{
		pipelineWorld: w, board: core.NewBoard(pipelineMaxAge, 100), listed: map[string]int{}, readAt: map[string]time.Time{},
		ends: func(topic *pipelineTopic) []int64 { return topic.offsets((*pipelineLog).end) },
	}
	var stages []core.Stage
	for _, s := range w.stages {
		stages = append(stages, s.name())
	}
	t.route = t.board.Route(w.held.name, w.origin, stages, w.now)
	t.jobs = []*pipelineJob{
		{bell: t.board.Survey.Bell, due: t.board.Survey.Due, begin: t.survey},
		{bell: t.board.Audit.Bell, due: t.board.Audit.Due, begin: t.audit},
		{bell: t.route.Bell, due: t.route.Due, begin: t.step},
	}
	for _, g := range t.route.Groups() {
		t.jobs = append(t.jobs, &pipelineJob{bell: g.Bell, due: g.Due, begin: func(done func()) { t.read(g, done) }})
	}
	for _, j := range t.jobs {
		j.wake = core.Never
		j.bell.Ring()
	}
	return t
}

func (s *pipelineStage) name() core.Stage { return core.Stage{Topic: s.in.name, Group: s.group} }

func pipelineRang(bell core.Bell) bool {
	if len(bell) == 0 {
		return false
	}
	<-bell
	return true
}

// run lets time pass, and returns the first thing that the board got wrong.
func (t *pipelineTracker) run(d time.Duration) error {
	over := false
	t.after(0, func() {})
	t.after(d, func() { over = true })
	for !over && t.wrong == nil {
		t.next()
		for len(t.lanes) < len(t.held.logs) {
			t.lanes = append(t.lanes, &pipelineLane{})
		}
		for p, lane := range t.lanes {
			t.consume(int32(p), lane)
		}
		for _, j := range t.jobs {
			if !j.busy && pipelineRang(j.bell) {
				t.schedule(j)
			}
		}
	}
	return t.wrong
}

func (t *pipelineTracker) schedule(j *pipelineJob) {
	due := j.due(t.now)
	if due.Equal(j.wake) || due.Equal(core.Never) {
		j.wake = due
		return
	}
	j.wake = due
	t.after(max(due.Sub(t.now), 0), func() {
		if j.busy || !j.wake.Equal(due) {
			return
		}
		if j.wake = core.Never; j.due(t.now).After(t.now) {
			j.bell.Ring()
			return
		}
		j.busy = true
		j.begin(func() {
			j.busy = false
			j.bell.Ring()
			t.recheck()
		})
	})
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
		return errPipeline
	}
	return nil
}

func (t *pipelineTracker) describe(names []string, then func([]core.TopicInfo)) {
	askedAt, infos := t.now, make([]core.TopicInfo, len(names))
	t.request(func() {
		for i, name := range names {
			infos[i] = core.TopicInfo{ID: [16]byte{1}, Partitions: len(t.topics[name].logs), Err: t.fault(30)}
			if t.listed[name] > 1 && t.fault(10) != nil {
				infos[i].Partitions = t.listed[name] - 1 // This broker is behind the others.
			}
		}
	}, func() {
		for i, name := range names {
			t.board.Described(name, infos[i], askedAt, t.now)
			t.listed[name] = t.known(name)
		}
		then(infos)
	})
}

// known asks the board how many partitions it knows a topic to have.
func (t *pipelineTracker) known(name string) int {
	for _, s := range t.stages {
		if s.in.name == name {
			return t.board.Route(name, false, []core.Stage{s.name()}, t.now).Partitions()
		}
	}
	return t.route.Partitions()
}

func (t *pipelineTracker) survey(done func()) {
	names := t.board.Survey.Begin(t.now)
	slices.Sort(names)
	t.describe(names, func([]core.TopicInfo) { done() })
}

func (t *pipelineTracker) read(g *core.Group, done func()) {
	r := g.Begin(t.now)
	t.request(func() {
		r.Coordinator, r.Err = int32(t.IntN(3)), t.fault(30)
		for _, s := range t.stages {
			for p := range r.Offsets[s.in.name] {
				r.Offsets[s.in.name][p] = core.Offset{Offset: s.in.logs[p].committed, Err: t.fault(60)}
			}
		}
	}, func() {
		g.Finish(r, t.now)
		if r.Err == nil {
			t.readAt[g.Name] = r.AskedAt
		}
		done()
	})
}

func (t *pipelineTracker) audit(done func()) {
	claims, ends := t.board.Audit.Begin(t.now), map[core.Place]core.Offset{}
	t.request(func() {
		for _, c := range claims {
			ends[c.Place] = core.Offset{Offset: t.topics[c.Topic].logs[c.Partition].end()}
		}
	}, func() { t.board.Audit.Finish(claims, 0, ends, t.now) })
	done()
}

func (t *pipelineTracker) step(done func()) {
	t.steps++
	s := t.route.Begin(t.now)
	topic := t.topics[s.Topic]
	if len(s.Probes) > 0 {
		t.request(func() {
			for i := range s.Probes {
				probe := &s.Probes[i]
				probe.To, probe.Stop = topic.logs[probe.Partition].probe(probe.From)
				if probe.Err = t.fault(15); probe.Err != nil {
					probe.To, probe.Stop = min(probe.To, probe.From+1), core.AtEnd
				}
			}
		}, func() {
			t.route.Tails(s, t.now)
			done()
		})
		return
	}
	t.describe([]string{s.Topic}, func(infos []core.TopicInfo) {
		var ends []int64
		err := errors.Join(infos[0].Err, t.fault(20))
		t.request(func() {
			if err == nil {
				ends = t.ends(topic)[:infos[0].Partitions]
			}
		}, func() {
			t.route.Ends(s, ends, err, t.now)
			done()
		})
	})
}

// consume takes the partition's messages in order, and judges a held one again only when its bell rings.
func (t *pipelineTracker) consume(p int32, lane *pipelineLane) {
	for l := t.held.logs[p]; lane.next < l.end() && lane.next < l.stable(); lane.next++ {
		message := l.records[lane.next]
		if message.void() {
			continue
		}
		if lane.notBefore.IsZero() {
			lane.notBefore = t.now
			t.route.Demand(p, t.now)
		}
		if lane.waiter == nil {
			lane.waiter = &core.Waiter{Query: core.Query{Partition: p, Offset: lane.next, NotBefore: lane.notBefore, Since: t.now}, Bell: core.NewBell()}
		} else if !pipelineRang(lane.waiter.Bell) {
			return
		}
		if v := t.judge(lane.waiter.Query, false); v.State != core.Clear {
			t.route.Park(lane.waiter, v.State, t.now)
			return
		}
		t.route.Unpark(lane.waiter)
		t.trail = max(t.trail, min(t.now.Sub(t.neededAt(message)), t.now.Sub(lane.waiter.Since)))
		lane.waiter = nil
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

// judge checks the board's verdict against the ground truth.
func (t *pipelineTracker) judge(q core.Query, current bool) core.Verdict {
	v := t.route.Judge(q, t.now)
	switch v.State {
	case core.Clear:
		if !t.mayPass(t.held.logs[q.Partition].records[q.Offset], current) {
			t.wrong = fmt.Errorf("early: partition %d offset %d (counting rewinds: %t)", q.Partition, q.Offset, current)
		}
		for _, s := range t.stages {
			if t.now.Sub(t.readAt[s.group]) > pipelineMaxAge {
				t.wrong = fmt.Errorf("released on no recent reading of %s", s.group)
			}
		}
	case core.DeletedUnread:
		if !t.topics[v.Stage.Topic].logs[v.Partition].overtaken {
			t.wrong = fmt.Errorf("false alarm: %+v", v)
		}
	}
	return v
}

// rewound has every message delivered again, to be judged by readings begun after now.
func (t *pipelineTracker) rewound() {
	t.rewoundAt = t.now
	for p, lane := range t.lanes {
		lane.rechecked = 0
		t.route.Demand(int32(p), t.now)
	}
}

func (t *pipelineTracker) recheck() {
	if t.rewoundAt.IsZero() {
		return
	}
	for p, lane := range t.lanes {
		for ; lane.rechecked < lane.next; lane.rechecked++ {
			q := core.Query{Partition: int32(p), Offset: lane.rechecked, NotBefore: t.rewoundAt, Since: t.now}
			if !t.held.logs[p].records[q.Offset].void() && t.judge(q, true).State != core.Clear {
				break
			}
		}
	}
}

// holding returns the verdict on each partition whose last message would be held if it came again.
func (t *pipelineTracker) holding() []core.Verdict {
	var verdicts []core.Verdict
	for p, l := range t.held.logs {
		q := core.Query{Partition: int32(p), Offset: l.end() - 1, Since: t.now}
		for q.Offset >= 0 && l.records[q.Offset].void() {
			q.Offset--
		}
		if q.Offset < 0 {
			continue
		}
		if v := t.judge(q, false); v.State != core.Clear || t.lanes[p].waiter != nil {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}
