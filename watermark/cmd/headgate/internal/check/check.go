// Package check says whether the topics, groups, rights and commits of some dependencies are in order.
package check

import (
	"fmt"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// Report has a check for each stage.
type Report struct {
	ClusterID string        `json:"cluster_id"`
	OK        bool          `json:"ok"`
	Checks    []*stageCheck `json:"checks"`

	all bool
}

// stageCheck is about a group on a topic, or with no group about the topic alone.
type stageCheck struct {
	Topic      string `json:"topic"`
	Group      string `json:"group,omitempty"`
	OK         bool   `json:"ok"`
	Partitions int    `json:"partitions"`
	// Empty has the partitions with no commit, and no records to hold.
	Empty    []int32   `json:"empty_partitions,omitempty"`
	Problems []problem `json:"problems,omitempty"`
	// OtherGroups are those with a commit on the topic, if Group has none. It is nil if they weren't looked for.
	OtherGroups      []string `json:"other_groups,omitzero"`
	OtherGroupsError string   `json:"other_groups_error,omitempty"`

	noCommit bool // On any partition.
}

type problem struct {
	State watermark.State `json:"state"`
	// Partitions is empty if the problem is the whole topic's.
	Partitions []int32 `json:"partitions,omitempty"`
	// Detail is that of the first partition.
	Detail string `json:"detail,omitempty"`
}

// Run returns output.ErrNo with the report if a check failed.
func Run(c *kafka.Connection, dependencies []watermark.Dependency, all bool) (*Report, error) {
	named, origins := stages.Of(dependencies...), stages.Origins(dependencies)
	_, s, err := c.Read(stages.Direct(slices.Concat(named, origins)...))
	if err != nil {
		return nil, err
	}
	report := &Report{ClusterID: c.ClusterID(), all: all}
	for _, stage := range named {
		report.Checks = append(report.Checks, checkStage(c, stage, s.OfStage(stage)))
	}
	for _, stage := range origins {
		if !slices.ContainsFunc(report.Checks, func(k *stageCheck) bool { return k.Topic == stage.Topic }) {
			report.Checks = append(report.Checks, checkTopic(stage.Topic, s.OfStage(stage)))
		}
	}
	checkNames(c, report.Checks)
	if err := checkReadRights(c, report.Checks, stages.WholeTopic(dependencies...)); err != nil {
		return nil, err
	}
	for _, k := range report.Checks {
		k.OK = len(k.Problems) == 0
	}
	if report.OK = !slices.ContainsFunc(report.Checks, func(k *stageCheck) bool { return !k.OK }); !report.OK {
		return report, output.ErrNo
	}
	return report, nil
}

// checkReadRights looks for the right that a chain needs only once a group stops short of its topic's end.
func checkReadRights(c *kafka.Connection, checks []*stageCheck, named []watermark.Stage) error {
	var topics []string
	for _, stage := range named {
		topics = stages.AppendNew(topics, stage.Topic)
	}
	if len(topics) == 0 {
		return nil
	}
	denied, err := c.UnreadableTopics(topics)
	if err != nil {
		return fmt.Errorf("cannot ask Kafka for this login's rights: %w", err)
	}
	for _, k := range checks {
		if slices.Contains(denied, k.Topic) && slices.Contains(named, watermark.Stage{Topic: k.Topic, Group: k.Group}) {
			k.Problems = append(k.Problems, problem{State: watermark.StateNotAuthorized, Detail: fmt.Sprintf("the tracker needs Read on topic %q", k.Topic)})
		}
	}
	return nil
}

func checkTopic(topic string, standings []watermark.Standing) *stageCheck {
	k := &stageCheck{Topic: topic, Partitions: kafka.CountPartitions(standings)}
	for _, s := range standings {
		if !kafka.WasRead(s.State) {
			k.addProblem(s)
		}
	}
	return k
}

func checkStage(c *kafka.Connection, stage watermark.Stage, standings []watermark.Standing) *stageCheck {
	k := &stageCheck{Topic: stage.Topic, Group: stage.Group, Partitions: kafka.CountPartitions(standings)}
	var uncommitted []int32
	for _, s := range standings {
		if s.State == watermark.StateNeverCommitted {
			uncommitted = append(uncommitted, s.Partition)
		}
	}
	k.noCommit = len(uncommitted) == len(standings)

	var oldest map[int32]int64
	if len(uncommitted) > 0 {
		// Without it, a partition that retention has emptied is taken to have records.
		oldest, _ = c.OldestOffsets(stage.Topic, uncommitted)
	}
	for _, s := range standings {
		switch {
		case s.State == watermark.StateNeverCommitted && s.End == oldest[s.Partition]:
			k.Empty = append(k.Empty, s.Partition)
		case s.State != watermark.StateClear:
			k.addProblem(s)
		}
	}
	return k
}

// checkNames looks into the groups that have no commit at all. On an empty
// topic that is in order, but only if Kafka knows a group of that name.
func checkNames(c *kafka.Connection, checks []*stageCheck) {
	topics := map[string]int{}
	for _, k := range checks {
		if k.noCommit {
			topics[k.Topic] = k.Partitions
		}
	}
	if len(topics) == 0 {
		return
	}
	groups, err := c.ListGroups(topics)
	for _, k := range checks {
		if _, exists := groups[k.Group]; !k.noCommit || exists && len(k.Problems) == 0 {
			continue
		}
		if len(k.Problems) == 0 {
			k.Problems = []problem{{watermark.StateNeverCommitted, k.Empty, "the topic is empty, and Kafka lists no such group"}}
		}
		if k.OtherGroups = groups.On(k.Topic, k.Group); err != nil {
			k.OtherGroupsError = err.Error()
		}
	}
}

func (k *stageCheck) addProblem(s watermark.Standing) {
	i := slices.IndexFunc(k.Problems, func(p problem) bool { return p.State == s.State })
	if i < 0 {
		i, k.Problems = len(k.Problems), append(k.Problems, problem{State: s.State, Detail: s.Detail})
	}
	if k.Partitions > 0 {
		k.Problems[i].Partitions = append(k.Problems[i].Partitions, s.Partition)
	}
}
