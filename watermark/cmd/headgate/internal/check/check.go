// Package check says whether the topics, groups, rights and commits of some dependencies are in order,
// and whether the topics for an outage would serve in one. What Kafka fails to say is never a problem
// of theirs: it is an error where the result depends on it, and otherwise a warning.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/names"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// Options say what to check beside the dependencies, and how to report it.
type Options struct {
	WaiverTopic, RecheckTopic string
	FailOnWarning             bool
	// All keeps long lists whole.
	All bool
}

// Report has a check for each stage, and for each topic that no stage reads.
type Report struct {
	ClusterID string   `json:"cluster_id"`
	OK        bool     `json:"ok"`
	Checks    []*check `json:"checks"`

	options Options
}

// check is about a group on a topic, or with no group about the topic alone.
type check struct {
	Topic string `json:"topic"`
	Group string `json:"group,omitempty"`
	// Use is "waivers" or "recheck" for a topic that is for an outage.
	Use        string `json:"use,omitempty"`
	OK         bool   `json:"ok"`
	Partitions int    `json:"partitions"`
	// Empty has the partitions with no commit, and no records to hold.
	Empty    []int32   `json:"empty_partitions,omitempty"`
	Problems []problem `json:"problems,omitempty"`
	Warnings []problem `json:"warnings,omitempty"`
	// OtherGroups are those with a commit on the topic, if Group has none. It is nil if they weren't looked for.
	OtherGroups      []string `json:"other_groups,omitzero"`
	OtherGroupsError string   `json:"other_groups_error,omitempty"`
	// LikelyGroups have a name like Group's, if Kafka doesn't list that.
	LikelyGroups []string `json:"likely_groups,omitempty"`

	noCommit bool   // On any partition.
	keeps    string // What a topic for an outage keeps, if that is known.
}

// The states that only this package finds.
const (
	nearRetention    watermark.State = "near_retention"
	retentionUnknown watermark.State = "retention_unknown"
	badSetting       watermark.State = "bad_setting"
	settingsUnknown  watermark.State = "settings_unknown"
)

type problem struct {
	State watermark.State `json:"state"`
	// Partitions is empty if the problem is the whole topic's.
	Partitions []int32 `json:"partitions,omitempty"`
	// Detail is that of the first partition, or for a warning that of the worst.
	Detail string `json:"detail,omitempty"`
}

// Run returns output.ErrNo with the report if a check failed.
func Run(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options) (*Report, error) {
	named, origins := stages.Of(dependencies...), stages.Origins(dependencies)
	_, s, err := c.Read(stages.Direct(slices.Concat(named, origins)...))
	if err != nil {
		return nil, err
	}
	read := stages.Topics(named)
	topics := c.Topics(ctx, stages.Distinct(slices.Concat(read, o.topics())))
	report := &Report{ClusterID: c.ClusterID(), options: o}
	for _, stage := range named {
		k, err := checkStage(stage, s.OfStage(stage), topics[stage.Topic])
		if err != nil {
			return nil, err
		}
		report.Checks = append(report.Checks, k)
	}
	checkRetention(ctx, c, report.Checks, s, topics)
	for _, stage := range origins {
		if !slices.Contains(read, stage.Topic) {
			read, report.Checks = append(read, stage.Topic), append(report.Checks, checkTopic(stage.Topic, s.OfStage(stage)))
		}
	}
	if err := checkNames(ctx, c, report.Checks); err != nil {
		return nil, err
	}
	if err := checkReadRights(ctx, c, report.Checks, stages.WholeTopic(dependencies...)); err != nil {
		return nil, err
	}
	forOutage, err := checkOutageTopics(ctx, c, o, topics, stages.Held(dependencies))
	if err != nil {
		return nil, err
	}
	report.Checks, report.OK = append(report.Checks, forOutage...), true
	for _, k := range report.Checks {
		k.OK = len(k.Problems) == 0 && (len(k.Warnings) == 0 || !o.FailOnWarning)
		report.OK = report.OK && k.OK
	}
	if !report.OK {
		return report, output.ErrNo
	}
	return report, nil
}

// checkReadRights looks for the right that a chain needs only once a group stops short of its topic's end.
func checkReadRights(ctx context.Context, c *kafka.Connection, checks []*check, wholeTopic []watermark.Stage) error {
	if len(wholeTopic) == 0 {
		return nil
	}
	denied, err := c.Denied(ctx, sarama.AclOperationRead, stages.Topics(wholeTopic)...)
	for _, k := range checks {
		if slices.Contains(denied, k.Topic) && slices.Contains(wholeTopic, k.stage()) {
			k.Problems = append(k.Problems, problem{State: watermark.StateNotAuthorized, Detail: fmt.Sprintf("the tracker needs Read on topic %q", k.Topic)})
		}
	}
	return err
}

func checkTopic(topic string, standings []watermark.Standing) *check {
	k := &check{Topic: topic, Partitions: kafka.CountPartitions(standings)}
	for _, s := range standings {
		if !kafka.WasRead(s.State) {
			k.addProblem(s)
		}
	}
	return k
}

func checkStage(stage watermark.Stage, standings []watermark.Standing, topic kafka.Topic) (*check, error) {
	k := &check{Topic: stage.Topic, Group: stage.Group, Partitions: kafka.CountPartitions(standings), noCommit: true}
	for _, s := range standings {
		k.noCommit = k.noCommit && s.State == watermark.StateNeverCommitted
		if s.State == watermark.StateNeverCommitted {
			start, err := startOf(s, topic)
			if err != nil && s.End != 0 {
				return nil, fmt.Errorf("cannot tell whether partition %d of topic %q has records: %w", s.Partition, stage.Topic, err)
			}
			if lag.IsEmpty(start, s.End) {
				k.Empty = append(k.Empty, s.Partition)
				continue
			}
		}
		if s.State != watermark.StateClear && s.State != watermark.StateDeletedUnread {
			k.addProblem(s)
		}
	}
	return k, nil
}

// startOf returns where a standing's partition starts, and an error unless both that and its end are known.
func startOf(s watermark.Standing, topic kafka.Topic) (int64, error) {
	start, err := topic.Start(s.Partition)
	if err == nil && s.End == lag.Unknown {
		err = errors.New("its leader gives no end")
	}
	return start, err
}

// checkNames looks into the groups that have no commit at all. On an empty
// topic that is in order, but only if Kafka knows a group of that name.
func checkNames(ctx context.Context, c *kafka.Connection, checks []*check) error {
	checks = slices.DeleteFunc(slices.Clone(checks), func(k *check) bool { return !k.noCommit })
	if len(checks) == 0 {
		return nil
	}
	var wanted, topics []string
	for _, k := range checks {
		wanted = append(wanted, k.Group)
	}
	groups, listErr := c.Groups(ctx, wanted...)
	for _, k := range checks {
		if _, listed := slices.BinarySearch(groups, k.Group); !listed {
			if len(k.Problems) == 0 && listErr != nil {
				return fmt.Errorf("cannot tell whether group %q exists, and topic %q is empty: %w", k.Group, k.Topic, listErr)
			}
			if k.LikelyGroups = names.Likely(groups, k.Group); len(k.Problems) == 0 {
				k.Problems = []problem{{watermark.StateNeverCommitted, k.Empty, "the topic is empty, and Kafka lists no such group"}}
			}
		}
		if len(k.Problems) > 0 {
			topics = append(topics, k.Topic)
		}
	}
	if len(topics) == 0 {
		return nil
	}
	readers, readErr := c.Readers(ctx, groups, stages.Distinct(topics))
	for _, k := range checks {
		if len(k.Problems) > 0 {
			k.OtherGroups = names.MostLikeFirst(readers[k.Topic], k.Group)
			if err := cmp.Or(listErr, readErr); err != nil {
				k.OtherGroupsError = err.Error()
			}
		}
	}
	return nil
}

func (k *check) stage() watermark.Stage { return watermark.Stage{Topic: k.Topic, Group: k.Group} }

func (k *check) addProblem(s watermark.Standing) {
	i := slices.IndexFunc(k.Problems, func(p problem) bool { return p.State == s.State })
	if i < 0 {
		i, k.Problems = len(k.Problems), append(k.Problems, problem{State: s.State, Detail: s.Detail})
	}
	if k.Partitions > 0 {
		k.Problems[i].Partitions = append(k.Problems[i].Partitions, s.Partition)
	}
}
