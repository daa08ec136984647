package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/wait"
)

func newWaitCommand(o *options) *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait DEPENDENCIES",
		Short: "Wait until the groups have passed all that is in their topics now",
		Long: `Wait until the groups have passed all that is in their topics now. It doesn't
wait for what is written later. Progress goes to the standard error.

Exits with 0 once they have, and with 1 at the timeout, naming the blocker.`,
		Example: `  headgate wait -b localhost:9092 payments:graph --timeout 5m && ./start-detector
  headgate wait -b localhost:9092 payments:extractor then edges:graph --json`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if timeout <= 0 && command.Flags().Changed("timeout") {
				return usageError(command, errors.New("--timeout must be above zero: leave it out to wait with no limit"))
			}
			return nil
		},
		RunE: o.answer(func(c *kafka.Connection, dependencies []watermark.Dependency) (output.Report, error) {
			return wait.Run(c, dependencies, timeout, os.Stderr)
		}),
	}
	command.Flags().DurationVar(&timeout, "timeout", 0, "give up after this `DURATION`, such as 90s or 5m (default: never)")
	return command
}
