package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/wait"
)

func newWaitCommand(o *options) *cobra.Command {
	var given wait.Options
	var since string
	command := &cobra.Command{
		Use:   "wait DEPENDENCIES",
		Short: "Wait until the groups have passed all that is in their topics now",
		Long: `Wait until the groups have passed all that is in their topics now. It doesn't
wait for what is written later. Progress goes to the standard error.

It says how many offsets Kafka deleted before a group passed them. A group that
has already skipped them and committed shows only with --since, unless it uses
promptcommit.Wrap: then its commits state where it began, and any break.

Exits with 0 once they have. Exits with 1 at the timeout, naming the blocker,
and if a group never read some offsets.`,
		Example: `  headgate wait -b localhost:9092 payments:graph --timeout 5m && ./start-detector
  headgate wait -b localhost:9092 payments:extractor then edges:graph --json
  headgate wait -b localhost:9092 payments.recheck:aml-recheck --since before.json`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if given.Timeout <= 0 && command.Flags().Changed("timeout") {
				return usageError(command, errors.New("--timeout must be above zero: leave it out to wait with no limit"))
			}
			given.Progress = command.ErrOrStderr()
			var err error
			if since == "beginning" {
				given.Since = &wait.Baseline{}
			} else if command.Flags().Changed("since") {
				given.Since, err = wait.ReadBaseline(since)
			}
			if err != nil {
				return usageError(command, fmt.Errorf("--since %q: %w", since, err))
			}
			return nil
		},
		RunE: o.answer(func(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency) (output.Report, error) {
			return wait.Run(ctx, c, dependencies, given)
		}),
	}
	command.Flags().DurationVar(&given.Timeout, "timeout", 0, "give up after this `DURATION`, such as 90s or 5m (default: never)")
	command.Flags().BoolVar(&given.FailOnDeleted, "fail-on-deleted", true,
		"exit with 1 if a group never read some offsets, deleted or skipped; =false only reports them")
	command.Flags().StringVar(&since, "since", "", `count deletions since the 'status --json' in this `+"`FILE`"+`, or since the topics' "beginning"`)
	return command
}
