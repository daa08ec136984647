// Package status shows each partition's commits, watermark and lag, in offsets and in
// time. It names the laggard, and says whether a waived group is keeping up.
package status

import (
	"context"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/retention"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// chainPatience is how long a chain gets to find its watermark. A new process
// has none until the later stages have passed their topics' present ends.
const chainPatience = 2 * time.Second

// Options say what to show beside the dependencies.
type Options struct {
	// Group is that of the service that waits.
	Group       string
	WaiverTopic string
	// All shows every partition, however many there are.
	All bool
}

// Report has the held topics first, and then those that only a stage reads.
type Report struct {
	ClusterID string        `json:"cluster_id"`
	Topics    []topicStatus `json:"topics"`
	// Waivers are the fleet's, of the dependencies' groups. It is nil if they weren't read.
	Waivers      []waiverStatus `json:"waivers,omitzero"`
	WaiversError string         `json:"waivers_error,omitempty"`

	all bool
}

// Run reads the dependencies once.
func Run(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options) (*Report, error) {
	queries, read := queriesFor(dependencies, o.Group)
	watch, _, err := c.Read(slices.Concat(stages.Direct(read...), dependencies))
	if err != nil {
		return nil, err
	}
	s := kafka.AwaitSnapshot(watch, chainPatience, func(s watermark.Standing) bool {
		return stages.IsChain(s.Dependency) && s.Watermark == lag.Unknown &&
			slices.Contains([]watermark.State{watermark.StateClear, watermark.StateAwaitingReading, watermark.StateBehind}, s.State)
	})

	report, topics := &Report{ClusterID: c.ClusterID(), all: o.All}, c.Topics(ctx, stages.Topics(read))
	var unpassed []watermark.Position
	for _, q := range queries {
		t := q.status(s, topics[q.topic])
		report.Topics, unpassed = append(report.Topics, t), append(unpassed, t.unpassed()...)
	}
	margins := retention.Margins(ctx, c, unpassed)
	for i := range report.Topics {
		report.Topics[i].addMargins(margins)
	}
	if o.WaiverTopic != "" {
		if report.Waivers, err = readWaivers(ctx, c, o.WaiverTopic, stages.Of(dependencies...), report.Topics); err != nil {
			report.WaiversError = err.Error()
		}
	}
	return report, nil
}

// queriesFor returns a query for each topic, and all the stages that they need read.
func queriesFor(dependencies []watermark.Dependency, group string) (queries []*topicQuery, read []watermark.Stage) {
	named, held, byTopic := stages.Of(dependencies...), stages.Held(dependencies), map[string]*topicQuery{}
	for _, topic := range stages.Distinct(slices.Concat(held, stages.Topics(named))) {
		byTopic[topic] = &topicQuery{topic: topic}
		queries = append(queries, byTopic[topic])
	}
	read = slices.Concat(named, stages.Origins(dependencies))
	for _, d := range dependencies {
		q := byTopic[d.Topic]
		if q.held, q.group, q.dependencies = true, group, append(q.dependencies, d); group != "" {
			read = append(read, watermark.Stage{Topic: d.Topic, Group: group})
		}
	}
	for _, stage := range named {
		q := byTopic[stage.Topic]
		if q.readers = append(q.readers, stage); !q.held {
			q.dependencies = append(q.dependencies, stages.Direct(stage)...)
		}
	}
	read = stages.Distinct(read)
	for _, stage := range read {
		byTopic[stage.Topic].read = append(byTopic[stage.Topic].read, stage)
	}
	return queries, read
}
