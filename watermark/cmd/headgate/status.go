package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/status"
)

func newStatusCommand(o *options) *cobra.Command {
	var given status.Options
	command := &cobra.Command{
		Use:   "status DEPENDENCIES",
		Short: "Show each partition's commits, watermark, end, lag and state",
		Long: `Show each partition's commits, watermark, end, lag and state, and name the
laggard. Show how old the first record is that it hasn't passed, and how long
until retention may delete that. With --group, also show how much of that
group's lag a gate would release now, and how much it would hold.

Exits with 0, whatever the states are.`,
		Example: `  headgate status -b localhost:9092 payments:graph, payments:aggregates
  headgate status -b localhost:9092 payments:graph --group detector
  headgate status -b localhost:9092 payments:extractor then edges:graph --json`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			err := watermark.WatchConfig{Groups: []string{given.Group}}.Validate()
			if err != nil && command.Flags().Changed("group") {
				return usageError(command, fmt.Errorf("--group: %w", err))
			}
			return validTopics(command, waiverTopicFlag)
		},
		RunE: o.answer(func(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency) (output.Report, error) {
			return status.Run(ctx, c, dependencies, given)
		}),
	}
	command.Flags().StringVar(&given.Group, "group", "", "the consumer `GROUP` of the service that waits")
	command.Flags().StringVar(&given.WaiverTopic, waiverTopicFlag, "", "read the fleet's waivers from this `TOPIC`, and say whether a waived group keeps up")
	command.Flags().BoolVar(&given.All, "all", false, "show every partition, however many there are")
	return command
}
