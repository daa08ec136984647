package core

import (
	"errors"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/chain"
	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// DependencySpec is the stages that a message on Topic waits for.
type DependencySpec struct {
	Topic  string
	Stages []reading.GroupTopic
	// Origin means that the first stage reads what Topic is made from.
	Origin bool
	// CatchUp means that callers wait in place of messages; see [chain.CatchUp].
	CatchUp bool
}

// heldTopic is that of the messages that wait. Callers have none, and the first stage's stands in.
func (d DependencySpec) heldTopic() string {
	if d.CatchUp {
		return d.Stages[0].Topic
	}
	return d.Topic
}

func (d DependencySpec) describes(e *dependency) bool {
	return d.Topic == e.Topic && d.Origin == e.Origin && d.CatchUp == e.CatchUp && slices.Equal(d.Stages, e.Stages)
}

// dependency judges messages. With a single stage on the held topic it is direct, and that
// stage's commits are the watermark. Otherwise it has a chain, and is the job that serves it.
type dependency struct {
	DependencySpec

	held   *followedTopic
	topics []*followedTopic // topics has the held topic and each stage's, once each.
	stages []*followedStage
	first  *followedStage // first is the first stage, if its commits are offsets of the messages that wait.
	chain  *chain.Chain
	covers []*WatchedTopic

	// These are of the messages that a later stage of the chain has skipped, or may have; see skip.go.
	chainRanges ledger.Ranges
	uncommitted map[int32]uncommitted
}

func (d *dependency) link(limits pace.Limits, now time.Time) {
	var commits []*ledger.Commits
	for _, s := range d.stages {
		commits = append(commits, s.Commits)
	}
	switch {
	case d.CatchUp:
		d.chain = chain.CatchUp(commits, limits, now)
	case d.Origin:
		d.chain = chain.Origin(&d.held.Topic, commits, limits)
	case len(commits) > 1:
		d.first = d.stages[0]
		d.chain = chain.Then(commits, limits)
	default:
		d.first = d.stages[0]
	}
}

func (d *dependency) used() bool { return len(d.covers) > 0 }

// stageOf returns the first stage that has a group, or nil.
func (d *dependency) stageOf(group string) *followedStage {
	for _, s := range d.stages {
		if s.Stage.Group == group {
			return s
		}
	}
	return nil
}

var errReplaced = errors.New("the topic was deleted and created again, and this message is from the old one: restart the service")

// judge says whether a message may pass, and if not, why not.
func (d *dependency) judge(q reading.Query, now time.Time) (v reading.Verdict) {
	if d.chain == nil {
		v = d.first.Passed(q, now)
	} else {
		v = d.chain.Judge(q, now)
	}
	if d.held.Predates(q) {
		v.State = reading.TopicReplaced
		v.Err = errReplaced
	}
	return v
}

// watermark returns the first offset of a partition that would be held, or None if all would.
func (d *dependency) watermark(p int32, now time.Time) (watermark int64) {
	if d.chain == nil {
		watermark, _ = d.first.Believed(p, now)
	} else {
		watermark = d.chain.Watermark(p)
	}
	state := d.judge(reading.Query{Partition: p, Offset: max(watermark-1, reading.None), Since: now}, now).State
	if state != reading.Clear && state != reading.Rewound && state != reading.DeletedUnread {
		return reading.None
	}
	return watermark
}

// needs returns the partition of a stage's topic that matters to a message on partition p.
func (d *dependency) needs(s *followedStage, p int32) int32 {
	if s == d.first {
		return p
	}
	return everyPartition
}

// demand asks for all that a query needs whose NotBefore is now.
func (d *dependency) demand(q reading.Query, now time.Time) {
	for _, s := range d.stages {
		s.demand(d.needs(s, q.Partition), now)
	}
	if d.first != nil {
		d.first.WantCheck(q.Partition, now)
	}
	if d.chain != nil {
		d.chain.Demand(q, now)
	}
}

// wait counts the messages that it holds on a partition up or down by one.
func (d *dependency) wait(p int32, delta int, now time.Time) {
	for _, s := range d.stages {
		s.wait(d.needs(s, p), delta, now)
	}
	if d.chain != nil {
		d.chain.Wait(delta)
	}
}

func (d *dependency) DueAt(now time.Time) time.Time {
	if d.chain == nil {
		return pace.Never
	}
	return d.chain.DueAt(now)
}

func (d *dependency) Begin(now time.Time) reading.Request { return d.chain.Begin(now) }

// expire is called after a time out of use, for what no other dependency has kept up to date.
func (d *dependency) expire() {
	for _, on := range d.topics {
		if !anyUsed(on.dependencies) {
			on.Expire()
		}
	}
	for _, s := range d.stages {
		if !anyUsed(s.dependencies) {
			s.Expire()
		}
	}
}

// remembers reports whether it knows something that couldn't be found out again.
func (d *dependency) remembers() bool {
	return len(d.chainRanges) > 0 || slices.ContainsFunc(d.stages, (*followedStage).HasFinding) || d.chain != nil && d.chain.HasProof()
}
