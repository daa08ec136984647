// Package status shows each partition's commits, watermark and lag, and names the laggard.
package status

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// chainPatience is how long a chain gets to find its watermark. A new process
// has none until the later stages have passed their topics' present ends.
const chainPatience = 2 * time.Second

// Report has the held topics first, and then those that only a stage reads.
type Report struct {
	ClusterID string        `json:"cluster_id"`
	Topics    []topicStatus `json:"topics"`

	all bool
}

// Run reads the dependencies once. The group, which may be empty, is that of the service that waits.
func Run(c *kafka.Connection, dependencies []watermark.Dependency, group string, all bool) (*Report, error) {
	named := stages.Of(dependencies...)
	var held []string
	read := slices.Concat(named, stages.Origins(dependencies))
	for _, d := range dependencies {
		held = stages.AppendNew(held, d.Topic)
		if group != "" {
			read = stages.AppendNew(read, watermark.Stage{Topic: d.Topic, Group: group})
		}
	}
	watch, _, err := c.Read(slices.Concat(stages.Direct(read...), dependencies))
	if err != nil {
		return nil, err
	}
	s := kafka.AwaitSnapshot(watch, chainPatience, func(s watermark.Standing) bool {
		return stages.IsChain(s.Dependency) && s.Watermark == lag.Unknown &&
			slices.Contains([]watermark.State{watermark.StateClear, watermark.StateAwaitingReading, watermark.StateBehind}, s.State)
	})

	report := &Report{ClusterID: c.ClusterID(), all: all}
	topics := slices.Clone(held)
	for _, stage := range named {
		topics = stages.AppendNew(topics, stage.Topic)
	}
	for _, topic := range topics {
		elsewhere := func(s watermark.Stage) bool { return s.Topic != topic }
		q := topicQuery{topic: topic, readers: slices.DeleteFunc(slices.Clone(named), elsewhere), read: slices.DeleteFunc(slices.Clone(read), elsewhere)}
		if q.held = slices.Contains(held, topic); q.held {
			q.dependencies = slices.DeleteFunc(slices.Clone(dependencies), func(d watermark.Dependency) bool { return d.Topic != topic })
			q.group = group
		} else {
			q.dependencies = stages.Direct(q.readers...)
		}
		report.Topics = append(report.Topics, q.status(s))
	}
	return report, nil
}
