// Package check says whether the topics, groups, rights and commits of some dependencies are in order,
// and whether the topics for an outage would serve in one. What Kafka fails to say is never a problem
// of theirs: it is an error where the result depends on it, and otherwise a warning.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/markers"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// Options say what to check beside the dependencies, and how to report it.
type Options struct {
	WaiverTopic, RecheckTopic string
	FailOnWarning             bool
	// All keeps long lists whole.
	All bool
}

// report has a check for each stage, and for each topic that no stage reads.
type report struct {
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
	// Lag counts the offsets from the group's commits to the ends, and Age is that of the oldest record among them.
	Lag int64          `json:"lag,omitempty"`
	Age *time.Duration `json:"age_ns,omitempty"`
	// NeverRead has the partitions on which the group states a late start or a break.
	NeverRead []stated.Start `json:"never_read,omitempty"`
	// OtherGroups are the groups with a commit on the topic, if Group has none. The list is nil if they weren't looked for.
	OtherGroups      []string `json:"other_groups,omitzero"`
	OtherGroupsError string   `json:"other_groups_error,omitempty"`
	// LikelyGroups have a name like Group's, if Kafka doesn't list that.
	LikelyGroups []string `json:"likely_groups,omitempty"`

	notes    []string // These are worth saying, but are no warning.
	noCommit bool     // The group has no commit on any partition.
	keeps    string   // This says how long a topic for an outage keeps a record, if that is known.
}

// Only this package finds these states.
const (
	nearRetention    watermark.State = "near_retention"
	retentionUnknown watermark.State = "retention_unknown"
	badSetting       watermark.State = "bad_setting"
	settingsUnknown  watermark.State = "settings_unknown"
	beganLate        watermark.State = "began_late"
	hadBreak         watermark.State = "had_break"
	metadataUnknown  watermark.State = "metadata_unknown"
)

// problem is what fails a check, or what it warns of.
type problem struct {
	State watermark.State `json:"state"`
	// Partitions is empty if the problem is the whole topic's.
	Partitions []int32 `json:"partitions,omitempty"`
	// Detail is that of the first partition, or for a warning that of the worst.
	Detail string `json:"detail,omitempty"`
}

// Run makes the checks. It returns output.ErrNo with the report if one failed.
func Run(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options) (output.Report, error) {
	named := stages.Of(dependencies...)
	origins := stages.Origins(dependencies)
	_, snapshot, err := c.Read(stages.Direct(slices.Concat(named, origins)...))
	if err != nil {
		return nil, err
	}
	checkedTopics := stages.Topics(named)
	bounds := c.Bounds(ctx, stages.Distinct(slices.Concat(checkedTopics, o.topics())))
	markers.PassAll(ctx, c, snapshot, bounds)

	var checks []*check
	for _, stage := range named {
		k, err := checkStage(stage, snapshot.OfStage(stage), bounds[stage.Topic])
		if err != nil {
			return nil, err
		}
		checks = append(checks, k)
	}
	checkRetention(ctx, c, checks, snapshot, bounds)
	starts := stated.Read(ctx, c, named, snapshot, bounds)
	for _, k := range checks {
		k.addStated(starts[k.stage()])
	}
	for _, stage := range origins {
		if !slices.Contains(checkedTopics, stage.Topic) {
			checkedTopics = append(checkedTopics, stage.Topic)
			checks = append(checks, checkTopic(stage.Topic, snapshot.OfStage(stage)))
		}
	}
	if err := checkNames(ctx, c, checks); err != nil {
		return nil, err
	}
	if err := checkReadRights(ctx, c, checks, stages.WholeTopic(dependencies...)); err != nil {
		return nil, err
	}
	forOutage, err := checkOutageTopics(ctx, c, o, bounds, stages.Held(dependencies))
	if err != nil {
		return nil, err
	}

	r := &report{ClusterID: c.ClusterID(), OK: true, Checks: slices.Concat(checks, forOutage), options: o}
	for _, k := range r.Checks {
		failsByWarning := o.FailOnWarning && len(k.Warnings) > 0
		k.OK = len(k.Problems) == 0 && !failsByWarning
		r.OK = r.OK && k.OK
	}
	if !r.OK {
		return r, output.ErrNo
	}
	return r, nil
}

// checkReadRights looks for the right that a chain needs only once a group stops short of its topic's end.
func checkReadRights(ctx context.Context, c *kafka.Connection, checks []*check, wholeTopic []watermark.Stage) error {
	if len(wholeTopic) == 0 {
		return nil
	}
	denied, err := c.Denied(ctx, sarama.AclOperationRead, stages.Topics(wholeTopic)...)
	for _, k := range checks {
		if slices.Contains(denied, k.Topic) && slices.Contains(wholeTopic, k.stage()) {
			k.fail(watermark.StateNotAuthorized, "the tracker needs Read on topic %q", k.Topic)
		}
	}
	return err
}

// checkTopic checks a topic that no stage reads.
func checkTopic(topic string, standings []watermark.Standing) *check {
	k := &check{Topic: topic, Partitions: kafka.CountPartitions(standings)}
	for _, s := range standings {
		if !kafka.WasRead(s.State) {
			k.addProblem(s)
		}
	}
	return k
}

// checkStage checks that a group has a sound commit on each partition with records.
func checkStage(stage watermark.Stage, standings []watermark.Standing, bounds kafka.TopicBounds) (*check, error) {
	k := &check{Topic: stage.Topic, Group: stage.Group, Partitions: kafka.CountPartitions(standings), noCommit: true}
	for _, s := range standings {
		k.noCommit = k.noCommit && s.State == watermark.StateNeverCommitted
		if s.State == watermark.StateNeverCommitted {
			start, err := startOf(s, bounds)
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
func startOf(s watermark.Standing, bounds kafka.TopicBounds) (int64, error) {
	start, err := bounds.Start(s.Partition)
	if err == nil && s.End == lag.Unknown {
		err = errors.New("its leader gives no end")
	}
	return start, err
}

func (k *check) stage() watermark.Stage { return watermark.Stage{Topic: k.Topic, Group: k.Group} }

// addProblem adds a partition to the problem that has its state.
func (k *check) addProblem(s watermark.Standing) {
	i := slices.IndexFunc(k.Problems, func(p problem) bool { return p.State == s.State })
	if i < 0 {
		i = len(k.Problems)
		k.Problems = append(k.Problems, problem{State: s.State, Detail: s.Detail})
	}
	if k.Partitions > 0 {
		k.Problems[i].Partitions = append(k.Problems[i].Partitions, s.Partition)
	}
}
