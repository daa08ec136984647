package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
)

// chainPatience is how long a chain gets to find its watermark. A new process
// has none until the later stages have passed their topics' present ends.
const chainPatience = 2 * time.Second

func newStatusCommand(o *options) *cobra.Command {
	var group string
	var all bool
	command := &cobra.Command{
		Use:   "status DEPENDENCIES",
		Short: "Show each partition's commits, watermark, end, lag and state",
		Long: `Show each partition's commits, watermark, end, lag and state, and name the
laggard. With --group, also show how much of that group's lag a gate would
release now, and how much it would hold.

Exits with 0, whatever the states are.`,
		Example: `  headgate status -b localhost:9092 payments:graph, payments:aggregates
  headgate status -b localhost:9092 payments:graph --group detector
  headgate status -b localhost:9092 payments:extractor then edges:graph --json`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if err := (watermark.WatchConfig{Groups: []string{group}}).Validate(); err != nil && command.Flags().Changed("group") {
				return usageError(command, fmt.Errorf("--group: %w", err))
			}
			return nil
		},
		RunE: o.answer(func(c *connection, dependencies []watermark.Dependency) (report, error) {
			return status(c, dependencies, group, all)
		}),
	}
	command.Flags().StringVar(&group, "group", "", "the consumer `GROUP` of the service that waits")
	command.Flags().BoolVar(&all, "all", false, "show every partition, however many there are")
	return command
}

type statusReport struct {
	ClusterID string        `json:"cluster_id"`
	Topics    []topicStatus `json:"topics"`

	all bool
}

func status(c *connection, dependencies []watermark.Dependency, group string, all bool) (*statusReport, error) {
	stages := stagesOf(dependencies...)
	var held []string
	read := slices.Concat(stages, originStages(dependencies))
	for _, d := range dependencies {
		held = appendNew(held, d.Topic)
		if group != "" {
			read = appendNew(read, watermark.Stage{Topic: d.Topic, Group: group})
		}
	}
	watch, _, err := c.read(slices.Concat(direct(read...), dependencies))
	if err != nil {
		return nil, err
	}
	s := awaitSnapshot(watch, chainPatience, func(s watermark.Standing) bool {
		return isChain(s.Dependency) && s.Watermark == unknown &&
			slices.Contains([]watermark.State{watermark.StateClear, watermark.StateAwaitingReading, watermark.StateBehind}, s.State)
	})

	report := &statusReport{ClusterID: c.tracker.ClusterID(), all: all}
	topics := slices.Clone(held)
	for _, stage := range stages {
		topics = appendNew(topics, stage.Topic)
	}
	for _, topic := range topics {
		elsewhere := func(s watermark.Stage) bool { return s.Topic != topic }
		q := topicQuery{topic: topic, readers: slices.DeleteFunc(slices.Clone(stages), elsewhere), read: slices.DeleteFunc(slices.Clone(read), elsewhere)}
		if q.held = slices.Contains(held, topic); q.held {
			q.dependencies = slices.DeleteFunc(slices.Clone(dependencies), func(d watermark.Dependency) bool { return d.Topic != topic })
			q.group = group
		} else {
			q.dependencies = direct(q.readers...)
		}
		report.Topics = append(report.Topics, q.status(s))
	}
	return report, nil
}
