package core_test

import (
	"errors"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	rigTopic      = "payments"
	rigPartitions = 3
	rigEnd        = 40
	rigMaxAge     = 5 * time.Second
)

var errInjected = errors.New("injected")

// rig is a tracker on one topic, whose requests are answered when and as a test says.
type rig struct {
	*core.Machine

	now      time.Time
	next     time.Time
	inFlight []sent
	woken    map[*core.Message]bool
	ready    core.Ready // All that the tracker has said of topics and groups.

	events     uint64
	staleAfter time.Duration // Of the gates that are made from now on.

	// What Kafka has.
	topic   reading.TopicInfo
	commits map[string][]int64
	end     reading.Offset // Of every partition.
	leader  int32
	starts  map[int32]int64
	stated  map[string]reading.Unbroken // By group, on partition 0.
	// targetPartitions is how many the broker knows that a target is read from.
	targetPartitions int
}

type sent struct {
	reading.Request

	at time.Time
}

// rigGate is a watch with one dependency.
type rigGate struct {
	*core.WatchedTopic

	watch *core.WatchState
}

func (g rigGate) cursor(p int32) *core.CursorState {
	return core.NewCursorState(g.WatchedTopic, p, core.Recipient{})
}

func newRig() *rig {
	return &rig{
		Machine: core.NewMachine(pace.Limits{MaxAge: rigMaxAge, ReadsPerSecond: 100}), now: time.Unix(1e9, 0), woken: map[*core.Message]bool{},
		topic: reading.TopicInfo{ID: [16]byte{1}, Partitions: rigPartitions}, commits: map[string][]int64{}, end: reading.Offset{Offset: rigEnd},
		targetPartitions: rigPartitions, starts: map[int32]int64{}, stated: map[string]reading.Unbroken{},
	}
}

// gate returns a gate behind a chain of groups on the topic, or behind one.
func (r *rig) gate(groups ...string) rigGate {
	d := core.DependencySpec{Topic: rigTopic}
	for _, group := range groups {
		d.Stages = append(d.Stages, reading.GroupTopic{Topic: rigTopic, Group: group})
		if r.commits[group] == nil {
			r.commits[group] = slices.Repeat([]int64{reading.None}, rigPartitions)
		}
	}
	return r.gateOn(d)
}

func (r *rig) gateOn(dependencies ...core.DependencySpec) rigGate {
	watch := core.NewWatchState(r.staleAfter)
	g := rigGate{r.WatchTopic(watch, rigTopic, dependencies, r.tick()), watch}
	r.poll()
	answerAll[*reading.ReadMetadata](r)
	return g
}

// hold has a message arrive that needs no fresh reading, and reports whether it was released at once.
func (r *rig) hold(g rigGate, p int32, offset int64) (*core.Message, bool) {
	h := core.NewMessage(g.cursor(p), reading.Query{Partition: p, Offset: offset, Since: r.now}, time.Time{})
	return h, r.release(h)
}

func (r *rig) release(h *core.Message) bool {
	_, released := r.Release(h, r.tick())
	r.poll()
	return released
}

func (r *rig) tick() time.Time {
	r.now = r.now.Add(time.Microsecond)
	return r.now
}

// poll takes what the tracker has ready.
func (r *rig) poll() {
	ready := r.Ready(r.tick())
	for _, request := range ready.Requests {
		r.inFlight = append(r.inFlight, sent{request, r.now})
	}
	for _, h := range ready.Wake {
		r.woken[h] = true
	}
	r.next = ready.Next
	r.ready.Replaced = append(r.ready.Replaced, ready.Replaced...)
	r.ready.WithoutID = append(r.ready.WithoutID, ready.WithoutID...)
	r.ready.ForgottenTopics = append(r.ready.ForgottenTopics, ready.ForgottenTopics...)
	r.ready.ForgottenGroups = append(r.ready.ForgottenGroups, ready.ForgottenGroups...)
}

// reply is what Kafka would answer now.
func (r *rig) reply(request reading.Request) reading.Answer {
	each := func(partitions reading.Partitions, of func(p int32) reading.Offset) map[string][]reading.Offset {
		offsets := make([]reading.Offset, 0, len(partitions[rigTopic]))
		for _, p := range partitions[rigTopic] {
			offsets = append(offsets, of(p))
		}
		return map[string][]reading.Offset{rigTopic: offsets}
	}
	switch q := request.(type) {
	case *reading.ReadCommits:
		return reading.CommitsRead{ReadCommits: q, Offsets: each(q.Partitions, func(p int32) reading.Offset { return r.commitOf(q.Group, p) })}
	case *reading.ReadEnds:
		return reading.EndsRead{ReadEnds: q, Leader: r.leader, Share: q.Partitions, Offsets: each(q.Partitions, func(int32) reading.Offset { return r.end })}
	case *reading.ReadStarts:
		return reading.StartsRead{ReadStarts: q, Share: q.Partitions, Offsets: each(q.Partitions, func(p int32) reading.Offset { return reading.Offset{Offset: r.starts[p]} })}
	case *reading.ReadRetention:
		return reading.RetentionRead{ReadRetention: q, RetentionConfig: reading.RetentionConfig{Time: time.Hour}}
	case *reading.ReadMetadata:
		return reading.MetadataRead{ReadMetadata: q, Infos: map[string]reading.TopicInfo{rigTopic: r.topic}}
	case *reading.ReadTarget:
		ends := make([]int64, r.targetPartitions)
		ends[0] = r.end.Offset
		return reading.TargetRead{ReadTarget: q, Ends: ends, Err: r.end.Err}
	}
	probes := request.(*reading.ReadProbes)
	results := slices.Clone(probes.Probes)
	for i := range results {
		results[i].To, results[i].Stop = results[i].From, reading.AtRecord
	}
	return reading.ProbesRead{ReadProbes: probes, Results: results}
}

func (r *rig) commitOf(group string, p int32) reading.Offset {
	commit := reading.Offset{Offset: r.commits[group][p]}
	if p == 0 {
		commit.Unbroken = r.stated[group]
	}
	return commit
}

func (r *rig) step(e reading.Answer) {
	r.events++
	r.Step(e, r.tick())
	r.poll()
}

// answerAll answers the requests of one kind that are in flight, and counts them.
func answerAll[R reading.Request](r *rig) (answered int) {
	inFlight := r.inFlight
	r.inFlight = nil
	for _, s := range inFlight {
		if _, ok := s.Request.(R); ok {
			r.step(r.reply(s.Request))
			answered++
		} else {
			r.inFlight = append(r.inFlight, s)
		}
	}
	return answered
}

// await lets time pass until a request of one kind is in flight.
func await[R reading.Request](r *rig) {
	for r.poll(); !slices.ContainsFunc(r.inFlight, func(s sent) bool { _, ok := s.Request.(R); return ok }); r.poll() {
		if r.next.Equal(pace.Never) {
			panic("the request never comes")
		}
		r.now = r.next
	}
}

// read answers a reading that is begun from now on, and no other kind of request.
func (r *rig) read() {
	answerAll[*reading.ReadCommits](r)
	await[*reading.ReadCommits](r)
	answerAll[*reading.ReadCommits](r)
}

// run lets time pass, answers every request at once, and returns them.
func (r *rig) run(d time.Duration) (requests []reading.Request) {
	for until := r.now.Add(d); ; r.now = r.next {
		for r.poll(); len(r.inFlight) > 0; {
			for _, s := range r.inFlight {
				requests = append(requests, s.Request)
			}
			answerAll[reading.Request](r)
		}
		if r.next.After(until) {
			r.now = until
			return requests
		}
		if r.next.Before(r.now) {
			r.next = r.now
		}
	}
}

func (r *rig) brokerGone(broker int32) {
	r.step(reading.MetadataRead{ReadMetadata: &reading.ReadMetadata{}, Gone: map[int32]time.Time{broker: r.now}})
}

func (r *rig) verdict(g rigGate, offset int64, since time.Time) reading.Verdict {
	return g.Report.Dependencies[0].Judge(reading.Query{Offset: offset, Since: since}, r.now)
}

func (r *rig) state(g rigGate, offset int64) reading.Condition {
	return r.verdict(g, offset, r.now).State
}

// idle returns how a partition stands with no message held.
func (r *rig) idle(g rigGate, p int32) core.DependencyStatus {
	return g.Report.Dependencies[0].Current(p, nil, r.now)
}

func count[R reading.Request](requests []reading.Request) (n int) {
	for _, request := range requests {
		if _, ok := request.(R); ok {
			n++
		}
	}
	return n
}
