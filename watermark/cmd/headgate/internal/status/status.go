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
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/markers"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/retention"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// chainTimeout is how long a chain gets to find its watermark. A new process
// has none until the later stages have passed their topics' present ends.
const chainTimeout = 2 * time.Second

// Options say what to show beside the dependencies.
type Options struct {
	// Group is the consumer group of the service that waits.
	Group       string
	WaiverTopic string
	// All shows every partition, however many there are.
	All bool
}

// report has the held topics first, and then those that only a stage reads.
type report struct {
	ClusterID string        `json:"cluster_id"`
	Topics    []topicStatus `json:"topics"`
	// Waivers are the fleet's waivers of the dependencies' groups, or nil if they weren't read.
	Waivers      []waiverStatus `json:"waivers,omitzero"`
	WaiversError string         `json:"waivers_error,omitempty"`

	all bool
}

// Run reads the dependencies once.
func Run(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options) (output.Report, error) {
	queries, read := queriesFor(dependencies, o.Group)
	watch, _, err := c.Read(slices.Concat(stages.Direct(read...), dependencies))
	if err != nil {
		return nil, err
	}
	snapshot := kafka.AwaitSnapshot(watch, chainTimeout, awaitsWatermark)
	bounds := c.Bounds(ctx, stages.Topics(read))
	markers.PassAll(ctx, c, snapshot, bounds)
	starts := stated.Read(ctx, c, stages.Of(dependencies...), snapshot, bounds)

	r := &report{ClusterID: c.ClusterID(), all: o.All}
	var unpassed []watermark.Position
	for _, q := range queries {
		topic := q.status(snapshot, bounds[q.topic])
		for _, stage := range q.readers {
			topic.addStated(starts[stage])
		}
		r.Topics = append(r.Topics, topic)
		unpassed = append(unpassed, topic.unpassed()...)
	}
	margins := retention.Margins(ctx, c, unpassed)
	for i := range r.Topics {
		r.Topics[i].addMargins(margins)
	}
	if o.WaiverTopic != "" {
		r.Waivers, err = readWaivers(ctx, c, o.WaiverTopic, stages.Of(dependencies...), r.Topics)
		if err != nil {
			r.WaiversError = err.Error()
		}
	}
	return r, nil
}

// awaitsWatermark reports whether a standing is that of a chain which may yet find its watermark.
func awaitsWatermark(s watermark.Standing) bool {
	normal := []watermark.State{watermark.StateClear, watermark.StateAwaitingReading, watermark.StateBehind}
	return stages.IsChain(s.Dependency) && s.Watermark == lag.Unknown && slices.Contains(normal, s.State)
}

// queriesFor returns a query for each topic, and all the stages that they need read.
func queriesFor(dependencies []watermark.Dependency, group string) (queries []*topicQuery, read []watermark.Stage) {
	named := stages.Of(dependencies...)
	byTopic := map[string]*topicQuery{}
	for _, topic := range stages.Distinct(slices.Concat(stages.Held(dependencies), stages.Topics(named))) {
		byTopic[topic] = &topicQuery{topic: topic}
		queries = append(queries, byTopic[topic])
	}
	read = slices.Concat(named, stages.Origins(dependencies))
	for _, d := range dependencies {
		q := byTopic[d.Topic]
		q.held = true
		q.group = group
		q.dependencies = append(q.dependencies, d)
		if group != "" {
			read = append(read, watermark.Stage{Topic: d.Topic, Group: group})
		}
	}
	for _, stage := range named {
		q := byTopic[stage.Topic]
		q.readers = append(q.readers, stage)
		if !q.held {
			q.dependencies = append(q.dependencies, stages.Direct(stage)...)
		}
	}
	read = stages.Distinct(read)
	for _, stage := range read {
		q := byTopic[stage.Topic]
		q.read = append(q.read, stage)
	}
	return queries, read
}
