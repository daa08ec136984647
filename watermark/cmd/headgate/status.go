package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/status"
)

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
		RunE: o.answer(func(c *kafka.Connection, dependencies []watermark.Dependency) (output.Report, error) {
			return status.Run(c, dependencies, group, all)
		}),
	}
	command.Flags().StringVar(&group, "group", "", "the consumer `GROUP` of the service that waits")
	command.Flags().BoolVar(&all, "all", false, "show every partition, however many there are")
	return command
}
