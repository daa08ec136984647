package core

import (
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// Never is the due time of a job that has nothing to do.
var Never = time.Unix(1<<40, 0)

// Limits are a tracker's settings.
type Limits struct {
	MaxAge         time.Duration // For which a reading is believed.
	ReadsPerSecond int           // Of one group, at most.
	// Epoch is any moment of the tracker's own. Groups at the limit take their turns from it, so a fleet's differ.
	Epoch time.Time
}

// spacing is the time that n readings take at the highest rate allowed.
func (l Limits) spacing(n int) time.Duration {
	return time.Duration(n) * time.Second / time.Duration(l.ReadsPerSecond)
}

// Tracker holds all that one tracker knows, and passes each event to what it concerns.
type Tracker struct {
	limits  Limits
	topics  index
	groups  map[string]*group
	covers  map[*dependency][]*Cover
	awaited usage // Counts the groups that have waiters.

	metadata *metadata
	endCheck *endCheck
	waivers  *WaiverTopic
	jobs     []job // Those, and each group, chain and retention.

	unused   map[*dependency]time.Time // Since when.
	forgetAt time.Time
	callers  int64 // Of CatchUp, so far.
	// voidAt is when a broker last left or a topic was last replaced. Answers to what was asked until then are dropped.
	voidAt time.Time

	askers map[Request]job // Of the requests in flight whose answers go back to one job.
	ready  Ready
}

// job is a source of requests.
type job interface {
	dueAt(now time.Time) time.Time
	// begin may find that there is nothing to ask, and return nil.
	begin(now time.Time) Request
}

// Ready is what the caller has to do.
type Ready struct {
	Requests []Request
	// Wake has the holds to judge again.
	Wake []*Hold
	// Replaced has the topics that were found deleted and created again.
	Replaced []string
	// WithoutID has the topics that were first described with no ID, and so may be replaced unnoticed.
	WithoutID []string
	// Nothing more will be asked about these.
	ForgottenTopics, ForgottenGroups []string
	// Next is when to call Ready again, if nothing happens before.
	Next time.Time
}

// NewTracker returns a tracker that follows nothing yet.
func NewTracker(limits Limits) *Tracker {
	t := &Tracker{
		limits: limits, topics: index{}, groups: map[string]*group{}, covers: map[*dependency][]*Cover{},
		metadata: &metadata{topics: map[*topic]*expected{}, hurried: map[*topic]*expected{}},
		unused:   map[*dependency]time.Time{}, forgetAt: Never, askers: map[Request]job{}, ready: Ready{Next: Never},
	}
	t.endCheck = &endCheck{limits: limits, topics: t.topics}
	t.jobs = []job{t.metadata, t.endCheck}
	return t
}

// FollowWaivers starts to read the waiver topic. Call it at most once.
func (t *Tracker) FollowWaivers(name string, now time.Time) *WaiverTopic {
	t.waivers = &WaiverTopic{topic: topic{name: name}, maxAge: t.limits.MaxAge, problem: ErrWaiversUnread}
	t.jobs = append(t.jobs, t.waivers)
	t.plan(t.waivers, now)
	return t.waivers
}

// Ready returns what has come up since it was last called, and begins the requests that are due.
func (t *Tracker) Ready(now time.Time) Ready {
	if !now.Before(t.ready.Next) {
		if !now.Before(t.forgetAt) {
			t.forget(now)
		}
		t.ready.Next = t.forgetAt
		for _, j := range t.jobs {
			if !now.Before(j.dueAt(now)) {
				if r := j.begin(now); r != nil {
					t.ready.Requests = append(t.ready.Requests, r)
					t.sent(r, j)
				}
			}
			t.plan(j, now)
		}
	}
	ready := t.ready
	t.ready = Ready{Next: ready.Next}
	return ready
}

// Group returns the counts of a group's readings, for all watches together.
func (t *Tracker) Group(name string) GroupCounts {
	if g := t.groups[name]; g != nil {
		return g.GroupCounts
	}
	return GroupCounts{Name: name}
}

// NeverCommitted reports whether a stage's group has no commit on a topic that has records, once that is known.
func (t *Tracker) NeverCommitted(s Stage, now time.Time) (never, known bool) {
	if on := t.topics[s.Topic]; on != nil {
		for _, r := range on.readers {
			if r.Stage == s {
				return r.neverCommitted(now)
			}
		}
	}
	return false, true
}

// plan follows anything that may have made a job due sooner.
func (t *Tracker) plan(j job, now time.Time) { t.ready.Next = earliest(t.ready.Next, j.dueAt(now)) }

func (t *Tracker) planCover(c *Cover, now time.Time) {
	t.plan(t.metadata, now)
	for _, w := range c.Watched {
		t.planDependency(w.dependency, now)
	}
}

func (t *Tracker) planDependency(d *dependency, now time.Time) {
	for _, r := range d.readers {
		t.plan(r.job, now)
	}
	if d.chain != nil {
		t.plan(d.chain, now)
	}
}

// refresh follows any news of a dependency.
func (t *Tracker) refresh(d *dependency, now time.Time) {
	if d.chain != nil && d.used() {
		d.chain.advance(now)
	}
	for _, c := range t.covers[d] {
		t.ready.Wake = c.refresh(t.ready.Wake, d, c.Holds(), now)
		t.planCover(c, now)
	}
}

// refreshOn follows news of some partitions of a stage's topic.
func (t *Tracker) refreshOn(d *dependency, partitions []int32, now time.Time) {
	if d.chain != nil {
		t.refresh(d, now)
	} else if len(partitions) > 0 {
		for _, c := range t.covers[d] {
			t.ready.Wake = c.refresh(t.ready.Wake, d, c.holdsOn(partitions), now)
			t.planCover(c, now)
		}
	}
}
