package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
)

func newCheckCommand(o *options) *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "check DEPENDENCIES",
		Short: "Check the topics, groups, rights and commits before a deploy",
		Long: `Check that the topics and groups exist, that this login may read their offsets,
and that every partition with records has a commit. For a group with no commit,
list the groups that have one on that topic.

Exits with 0 if all is well, and with 1 if not.`,
		Example: `  headgate check -b localhost:9092 payments:graph, payments:aggregates
  headgate check --command-config client.properties "$DEPENDENCIES" --json`,
		RunE: o.answer(func(c *connection, dependencies []watermark.Dependency) (report, error) {
			return check(c, dependencies, all)
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "don't shorten long lists")
	return command
}

type checkReport struct {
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

func check(c *connection, dependencies []watermark.Dependency, all bool) (*checkReport, error) {
	stages, origins := stagesOf(dependencies...), originStages(dependencies)
	_, s, err := c.read(direct(slices.Concat(stages, origins)...))
	if err != nil {
		return nil, err
	}
	report := &checkReport{ClusterID: c.tracker.ClusterID(), all: all}
	for _, stage := range stages {
		report.Checks = append(report.Checks, checkStage(c, stage, s.ofStage(stage)))
	}
	for _, stage := range origins {
		if !slices.ContainsFunc(report.Checks, func(k *stageCheck) bool { return k.Topic == stage.Topic }) {
			report.Checks = append(report.Checks, checkTopic(stage.Topic, s.ofStage(stage)))
		}
	}
	checkNames(c, report.Checks)
	if err := checkReadRights(c, report.Checks, wholeTopicStages(dependencies...)); err != nil {
		return nil, err
	}
	for _, k := range report.Checks {
		k.OK = len(k.Problems) == 0
	}
	if report.OK = !slices.ContainsFunc(report.Checks, func(k *stageCheck) bool { return !k.OK }); !report.OK {
		return report, errNo
	}
	return report, nil
}

// checkReadRights looks for the right that a chain needs only once a group stops short of its topic's end.
func checkReadRights(c *connection, checks []*stageCheck, stages []watermark.Stage) error {
	var topics []string
	for _, stage := range stages {
		topics = appendNew(topics, stage.Topic)
	}
	if len(topics) == 0 {
		return nil
	}
	denied, err := c.unreadableTopics(topics)
	if err != nil {
		return fmt.Errorf("cannot ask Kafka for this login's rights: %w", err)
	}
	for _, k := range checks {
		if slices.Contains(denied, k.Topic) && slices.Contains(stages, watermark.Stage{Topic: k.Topic, Group: k.Group}) {
			k.Problems = append(k.Problems, problem{State: watermark.StateNotAuthorized, Detail: fmt.Sprintf("the tracker needs Read on topic %q", k.Topic)})
		}
	}
	return nil
}

func checkTopic(topic string, standings []watermark.Standing) *stageCheck {
	k := &stageCheck{Topic: topic, Partitions: countPartitions(standings)}
	for _, s := range standings {
		if !wasRead(s.State) {
			k.addProblem(s)
		}
	}
	return k
}

func checkStage(c *connection, stage watermark.Stage, standings []watermark.Standing) *stageCheck {
	k := &stageCheck{Topic: stage.Topic, Group: stage.Group, Partitions: countPartitions(standings)}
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
		oldest, _ = c.oldestOffsets(stage.Topic, uncommitted)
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
func checkNames(c *connection, checks []*stageCheck) {
	topics := map[string]int{}
	for _, k := range checks {
		if k.noCommit {
			topics[k.Topic] = k.Partitions
		}
	}
	if len(topics) == 0 {
		return
	}
	groups, err := c.listGroups(topics)
	for _, k := range checks {
		if _, exists := groups[k.Group]; !k.noCommit || exists && len(k.Problems) == 0 {
			continue
		}
		if len(k.Problems) == 0 {
			k.Problems = []problem{{watermark.StateNeverCommitted, k.Empty, "the topic is empty, and Kafka lists no such group"}}
		}
		if k.OtherGroups = groups.on(k.Topic, k.Group); err != nil {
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
