// Package core makes the tracker's decisions: what may pass, and what to read next. It joins
// ledger, pace, chain and waiver, and like them has no I/O, lock, channel, goroutine or clock.
//
// Its caller tells a [Tracker] what has happened, with a time that rises at each
// call: a message has arrived, or Kafka has answered. Then it calls
// [Tracker.Ready], sends the requests and wakes the holds that it is given.
//
// hold.go decides each release. report.go and retention.go serve the status and the log, and decide none.
package core

import (
	"math/rand/v2"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// Machine holds all that one tracker knows, and passes each event to what it concerns.
type Machine struct {
	limits pace.Limits

	// These are what is followed; see index.go.
	topics   map[string]*followedTopic
	groups   map[string]*group
	stages   map[reading.GroupTopic]*followedStage
	unused   map[*dependency]time.Time // unused says since when each has been so.
	forgetAt time.Time

	metadata   *ledger.Metadata
	endCheck   *ledger.EndCheck
	retentions retentions
	starts     starts
	waivers    *waiver.Follower
	jobs       []job // jobs has all of the above, and each group and chain.
	// chains has the chain that each request for a target or for probes came from, while it is in flight.
	chains map[reading.Request]*dependency

	jitter  *rand.Rand // jitter is seeded by the epoch, so that a run on fake time repeats.
	awaited int        // awaited counts the groups that have waiters.
	// voidAt is when a broker last left or a topic was last replaced. Answers to what was asked until then are dropped.
	voidAt time.Time
	ready  Ready
}

// job is a source of requests.
type job interface {
	DueAt(now time.Time) time.Time
	// Begin may find that there is nothing to ask, and return nil.
	Begin(now time.Time) reading.Request
}

// Ready is what the caller has to do.
type Ready struct {
	Requests []reading.Request
	// Wake has the holds to judge again.
	Wake []*Message
	// Replaced has the topics that were found deleted and created again.
	Replaced []string
	// WithoutID has the topics that were first described with no ID, and so may be replaced unnoticed.
	WithoutID []string
	// Nothing more will be asked about these.
	ForgottenTopics, ForgottenGroups []string
	// Next is when to call Ready again, if nothing happens before.
	Next time.Time
}

// NewMachine returns a tracker that follows nothing yet.
func NewMachine(limits pace.Limits) *Machine {
	t := &Machine{
		limits: limits, topics: map[string]*followedTopic{}, groups: map[string]*group{}, stages: map[reading.GroupTopic]*followedStage{},
		unused: map[*dependency]time.Time{}, forgetAt: pace.Never, metadata: ledger.NewMetadata(), retentions: retentions{}, starts: starts{dependencies: map[*dependency]bool{}},
		chains: map[reading.Request]*dependency{}, ready: Ready{Next: pace.Never}, jitter: rand.New(rand.NewPCG(uint64(limits.Epoch.UnixNano()), 0)),
	}
	t.endCheck = ledger.NewEndCheck(limits, func(c *ledger.Commits) bool { return t.stages[c.Stage] != nil && t.stages[c.Stage].wanted() })
	t.jobs = []job{t.metadata, t.endCheck, &t.retentions, &t.starts}
	return t
}

// FollowWaivers starts to read the waiver topic. Call it at most once.
func (t *Machine) FollowWaivers(name string, now time.Time) *waiver.Follower {
	t.waivers = waiver.NewFollower(name, t.limits.MaxAge)
	t.jobs = append(t.jobs, t.waivers)
	t.plan(t.waivers, now)
	return t.waivers
}

// Ready returns what has come up since it was last called, and begins the requests that are due.
func (t *Machine) Ready(now time.Time) Ready {
	if !now.Before(t.ready.Next) {
		if !now.Before(t.forgetAt) {
			t.forget(now)
		}
		t.ready.Next = t.forgetAt
		for _, j := range t.jobs {
			due := j.DueAt(now)
			if !now.Before(due) {
				t.begin(j, now)
				due = j.DueAt(now)
			}
			t.ready.Next = pace.Earliest(t.ready.Next, due)
		}
	}
	ready := t.ready
	t.ready = Ready{Next: ready.Next}
	return ready
}

func (t *Machine) begin(j job, now time.Time) {
	if r := j.Begin(now); r != nil {
		t.ready.Requests = append(t.ready.Requests, r)
		if d, ok := j.(*dependency); ok {
			t.chains[r] = d
		}
	}
}

// plan is called after anything that may have made a job due sooner.
func (t *Machine) plan(j job, now time.Time) {
	t.ready.Next = pace.Earliest(t.ready.Next, j.DueAt(now))
}

func (t *Machine) planDependency(d *dependency, now time.Time) {
	for _, s := range d.stages {
		t.plan(s.group, now)
	}
	t.plan(d, now)
}

func (t *Machine) planCover(c *WatchedTopic, now time.Time) {
	t.plan(t.metadata, now)
	for _, d := range c.dependencies {
		t.planDependency(d, now)
	}
}
