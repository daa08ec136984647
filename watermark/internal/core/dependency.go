package core

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark/internal/chain"
	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// DependencySpec describes a dependency: the stages that a message on Topic waits for.
type DependencySpec struct {
	Topic  string
	Stages []reading.GroupTopic
	// Origin means that the first stage reads the topic that Topic is made from.
	Origin bool
	// CatchUp means that callers wait in place of messages; see [chain.CatchUp].
	CatchUp bool
}

// String names the dependency in logs and metrics, as watermark.Dependency documents.
func (s DependencySpec) String() string {
	var name strings.Builder
	name.WriteString(s.Stages[0].Group)
	if s.Origin {
		name.WriteString("@" + s.Stages[0].Topic)
	}
	for _, stage := range s.Stages[1:] {
		name.WriteString(" > " + stage.Group + "@" + stage.Topic)
	}
	return name.String()
}

// heldTopicName returns the topic of the messages that wait. Callers that catch up have none, so the first stage's stands in.
func (s DependencySpec) heldTopicName() string {
	if s.CatchUp {
		return s.Stages[0].Topic
	}
	return s.Topic
}

func (s DependencySpec) describes(d *dependency) bool {
	sameKind := s.Origin == d.Origin && s.CatchUp == d.CatchUp
	return sameKind && s.Topic == d.Topic && slices.Equal(s.Stages, d.Stages)
}

// dependency judges messages, for all the watches that have the same spec. If it has a single stage on the held
// topic, that stage's commits are its watermark. Otherwise it has a chain, and is the job that sends the chain's requests.
type dependency struct {
	DependencySpec

	// heldTopic is the topic of the messages that wait.
	heldTopic *followedTopic
	// topics has the held topic and each stage's, once each.
	topics []*followedTopic
	stages []*followedStage
	// direct is the first stage, if its commits are offsets of the messages that wait. With Origin or CatchUp it is nil.
	direct *followedStage
	// chain is nil if the direct stage is the only one.
	chain *chain.Chain
	// watchers has the watches' topics that the dependency is read for.
	watchers []*WatchedTopic

	// These have the messages that a later stage of the chain has skipped, or may have; see skip.go.
	chainRanges ledger.Ranges
	uncommitted map[int32]uncommitted
}

// newDependency returns a dependency that nothing watches yet. Its topics must start with the held one.
func newDependency(
	spec DependencySpec, topics []*followedTopic, stages []*followedStage, limits pace.Limits, now time.Time,
) *dependency {
	d := &dependency{DependencySpec: spec, heldTopic: topics[0], topics: topics, stages: stages}
	var commits []*ledger.Commits
	for _, s := range stages {
		commits = append(commits, s.Commits)
	}
	switch {
	case spec.CatchUp:
		d.chain = chain.CatchUp(commits, limits, now)
	case spec.Origin:
		d.chain = chain.Origin(&d.heldTopic.Topic, commits, limits)
	case len(stages) > 1:
		d.direct = stages[0]
		d.chain = chain.Then(commits, limits)
	default:
		d.direct = stages[0]
	}
	return d
}

func (d *dependency) addWatcher(t *WatchedTopic)    { d.watchers = append(d.watchers, t) }
func (d *dependency) removeWatcher(t *WatchedTopic) { d.watchers = without(d.watchers, t) }

// used reports whether any watch needs the dependency. Nothing is read for one that is unused.
func (d *dependency) used() bool { return len(d.watchers) > 0 }

// stageOf returns the first of a group's stages, or nil if it has none.
func (d *dependency) stageOf(group string) *followedStage {
	for _, s := range d.stages {
		if s.Stage.Group == group {
			return s
		}
	}
	return nil
}

// has reports whether any of the dependency's stages is the group's.
func (d *dependency) has(group string) bool { return d.stageOf(group) != nil }

var errReplaced = errors.New("the topic was deleted and created again, and this message is from the old one: restart the service")

// judge says whether the dependency is past a message, and if it isn't, why not.
func (d *dependency) judge(q reading.Query, now time.Time) (v reading.Verdict) {
	if d.chain == nil {
		v = d.direct.Passed(q, now)
	} else {
		v = d.chain.Judge(q, now)
	}
	if d.heldTopic.Predates(q) {
		v.State = reading.TopicReplaced
		v.Err = errReplaced
	}
	return v
}

// watermark returns the first offset of a partition that the dependency would hold, or None if it would hold all.
func (d *dependency) watermark(p int32, now time.Time) (watermark int64) {
	if d.chain == nil {
		watermark, _ = d.direct.Believed(p, now)
	} else {
		watermark = d.chain.Watermark(p)
	}

	// The number counts only while the readings behind it are good, which a verdict on the offset before it shows.
	last := reading.Query{Partition: p, Offset: max(watermark-1, reading.None), Since: now}
	switch d.judge(last, now).State {
	case reading.Clear, reading.Rewound, reading.DeletedUnread:
		return watermark
	default:
		return reading.None
	}
}

// neededPartition returns the partition of a stage's topic that matters to a message on partition p.
// What is derived from a message may lie on any partition.
func (d *dependency) neededPartition(s *followedStage, p int32) int32 {
	if s == d.direct {
		return p
	}
	return everyPartition
}

// demand asks for all the readings that a query needs, if it accepts none from before now.
func (d *dependency) demand(q reading.Query, now time.Time) {
	for _, s := range d.stages {
		s.demand(d.neededPartition(s, q.Partition), now)
	}
	if d.direct != nil {
		d.direct.WantCheck(q.Partition, now)
	}
	if d.chain != nil {
		d.chain.Demand(q, now)
	}
}

// countWaiter counts the messages that wait for the dependency on a partition, up or down by one.
func (d *dependency) countWaiter(p int32, delta int, now time.Time) {
	for _, s := range d.stages {
		s.countWaiter(d.neededPartition(s, p), delta, now)
	}
	if d.chain != nil {
		d.chain.Wait(delta)
	}
}

// DueAt returns when the chain next needs a target or a probe. The groups read the commits themselves.
func (d *dependency) DueAt(now time.Time) time.Time {
	if d.chain == nil {
		return pace.Never
	}
	return d.chain.DueAt(now)
}

// Begin returns the chain's request.
func (d *dependency) Begin(now time.Time) reading.Request { return d.chain.Begin(now) }

// topicReplaced drops what the dependency knew of a topic that was deleted and created again.
func (d *dependency) topicReplaced(topic *followedTopic) {
	if d.chain != nil {
		d.chain.Replaced(&topic.Topic)
	}
	if topic == d.heldTopic {
		d.chainRanges = nil
		d.uncommitted = nil
	}
}

// expire is called after a time out of use. It drops the readings that no other dependency has kept up to date.
func (d *dependency) expire() {
	for _, topic := range d.topics {
		if !topic.dependents.anyUsed() {
			topic.Expire()
		}
	}
	for _, s := range d.stages {
		if !s.dependents.anyUsed() {
			s.Expire()
		}
	}
}

// remembers reports whether the dependency knows something that couldn't be found out again.
func (d *dependency) remembers() bool {
	hasProof := d.chain != nil && d.chain.HasProof()
	hasFinding := slices.ContainsFunc(d.stages, (*followedStage).HasFinding)
	return hasProof || hasFinding || len(d.chainRanges) > 0
}
