// Package core makes the tracker's decisions: which messages may pass, and what to ask Kafka next.
// It joins ledger, pace, chain and waiver, and like them has no I/O, lock, channel, goroutine or clock.
//
// The caller tells a [Machine] what has happened: a message has arrived, or Kafka has answered. Each
// call carries the time, which must rise. The caller then asks what is [Machine.Ready], sends the
// requests that it is given, and wakes the goroutines whose messages are to be judged again.
//
// From the gate down to Kafka, the types are these:
//
//	WatchState     one gate, with its waivers and its ReleaseStaleAfter   watch.go
//	WatchedTopic   that gate's dependencies on one topic                  topic.go
//	CursorState    one subscription's way through one partition           cursor.go
//	Message        one delivery that may have to wait                     hold.go
//	dependency     one group or chain, shared by all gates that have it   dependency.go
//	followedStage  one group's commits on one topic                       stage.go
//	group          the job that sends a group's OffsetFetch requests      group.go
//
// The files named report*.go serve the status and the log. The others tell them what has happened,
// through methods whose names start with "note". They have no say in whether a message goes.
package core

import (
	"math/rand/v2"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// Machine is the tracker as a state machine. It has all that the tracker knows, and
// passes each event to the parts that it concerns. It is not safe for concurrent use.
type Machine struct {
	limits pace.Limits

	// These index what is followed, and index.go keeps them.
	topics map[string]*followedTopic
	groups map[string]*group
	stages map[reading.GroupTopic]*followedStage
	// unusedSince has the dependencies that no watch needs any more. They are looked at again at forgetAt.
	unusedSince map[*dependency]time.Time
	forgetAt    time.Time

	// These are the jobs of which there is one. The field waivers is nil if there is no waiver topic.
	metadata   *ledger.Metadata
	endCheck   *ledger.EndCheck
	retentions *retentions
	starts     *starts
	waivers    *waiver.Follower
	// jobs has all of the above, and one more for each group and each chain.
	jobs []job
	// askedBy has the dependency that each request came from, while a chain's request is in flight.
	askedBy map[reading.Request]*dependency

	// jitter is seeded by the epoch, so that a run on fake time repeats.
	jitter *rand.Rand
	// awaitedGroups counts the groups for which a message waits.
	awaitedGroups int
	// voidAt is when a broker last left or a topic was last replaced. An answer is dropped if its request is no newer.
	voidAt time.Time
	// ready collects what the next call of Ready returns.
	ready Ready
}

// A job is a source of requests, with a schedule of its own.
type job interface {
	// DueAt returns when the job next has something to ask, or pace.Never.
	DueAt(now time.Time) time.Time
	// Begin returns the request that is due, or nil if there is nothing to ask after all.
	Begin(now time.Time) reading.Request
}

// Ready is the work that the machine has for its caller.
type Ready struct {
	// Requests must be sent to Kafka, and each answer given to [Machine.Step].
	Requests []reading.Request
	// Wake has the held messages that must be given to [Machine.Release] again.
	Wake []*Message
	// Replaced has the topics that were found deleted and created again.
	Replaced []string
	// WithoutID has the topics whose first metadata had no ID. They may be replaced unnoticed.
	WithoutID []string
	// ForgottenTopics and ForgottenGroups have the names about which nothing more will be asked.
	ForgottenTopics, ForgottenGroups []string
	// Next is when to call Ready again, if nothing happens before.
	Next time.Time
}

// NewMachine returns a machine that follows nothing yet.
func NewMachine(limits pace.Limits) *Machine {
	m := &Machine{
		limits:      limits,
		topics:      map[string]*followedTopic{},
		groups:      map[string]*group{},
		stages:      map[reading.GroupTopic]*followedStage{},
		unusedSince: map[*dependency]time.Time{},
		forgetAt:    pace.Never,
		metadata:    ledger.NewMetadata(),
		starts:      newStarts(),
		askedBy:     map[reading.Request]*dependency{},
		jitter:      rand.New(rand.NewPCG(uint64(limits.Epoch.UnixNano()), 0)),
		ready:       Ready{Next: pace.Never},
	}
	m.endCheck = ledger.NewEndCheck(limits, m.wantsCommits)
	m.retentions = newRetentions(m.readyBy)
	m.jobs = []job{m.metadata, m.endCheck, m.retentions, m.starts}
	return m
}

// wantsCommits reports whether a group's commits on a topic are still being read.
func (m *Machine) wantsCommits(commits *ledger.Commits) bool {
	s := m.stages[commits.Stage]
	return s != nil && s.wanted()
}

// FollowWaivers starts to read the waiver topic. Call it at most once.
func (m *Machine) FollowWaivers(topic string, now time.Time) *waiver.Follower {
	m.waivers = waiver.NewFollower(topic, m.limits.MaxAge)
	m.jobs = append(m.jobs, m.waivers)
	m.plan(m.waivers, now)
	return m.waivers
}

// Waivers returns what follows the waiver topic, or nil if there is no such topic.
func (m *Machine) Waivers() *waiver.Follower { return m.waivers }

// Ready begins the requests that are due, and returns the work that has come up since the last call.
func (m *Machine) Ready(now time.Time) Ready {
	if !now.Before(m.ready.Next) {
		m.runDueJobs(now)
	}
	ready := m.ready
	m.ready = Ready{Next: ready.Next}
	return ready
}

// runDueJobs looks at every job, and works out anew when the next one is due.
func (m *Machine) runDueJobs(now time.Time) {
	if !now.Before(m.forgetAt) {
		m.forget(now)
	}
	m.ready.Next = m.forgetAt
	for _, j := range m.jobs {
		due := j.DueAt(now)
		if !now.Before(due) {
			m.begin(j, now)
			due = j.DueAt(now)
		}
		m.readyBy(due)
	}
}

func (m *Machine) begin(j job, now time.Time) {
	request := j.Begin(now)
	if request == nil {
		return
	}
	m.ready.Requests = append(m.ready.Requests, request)
	if d, ok := j.(*dependency); ok {
		m.askedBy[request] = d
	}
}

// readyBy makes sure that the jobs are looked at again no later than the given time.
func (m *Machine) readyBy(due time.Time) {
	m.ready.Next = pace.Earliest(m.ready.Next, due)
}

// plan must be called after anything that may have made a job due sooner.
// Ready looks at no job until the earliest time that was planned.
func (m *Machine) plan(j job, now time.Time) {
	m.readyBy(j.DueAt(now))
}

// planDependency plans the jobs that read for a dependency.
func (m *Machine) planDependency(d *dependency, now time.Time) {
	for _, s := range d.stages {
		m.plan(s.group, now)
	}
	m.plan(d, now)
}

// planTopic plans all the jobs that a message of the topic may wait for.
func (m *Machine) planTopic(t *WatchedTopic, now time.Time) {
	m.plan(m.metadata, now)
	for _, d := range t.dependencies {
		m.planDependency(d, now)
	}
}
