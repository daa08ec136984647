package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/check"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

func newCheckCommand(o *options) *cobra.Command {
	var given check.Options
	command := &cobra.Command{
		Use:   "check DEPENDENCIES",
		Short: "Check the topics, groups, rights and commits before a deploy",
		Long: `Check that the topics and groups exist, that this login may read their offsets,
and that every partition with records has a commit. For a group with no commit,
list the groups that have one on that topic. Warn of a group that retention has
overtaken, or is about to, and of one that states a late start or a break.
Show how far each group lags. That is no failure, even if the group is down.

Exits with 1 if a check fails, and otherwise with 0.`,
		Example: `  headgate check -b localhost:9092 payments:graph, payments:aggregates
  headgate check -b localhost:9092 payments:graph --waiver-topic waivers --recheck-topic payments.recheck
  headgate check --command-config client.properties "$DEPENDENCIES" --json`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			return validTopics(command, waiverTopicFlag, "recheck-topic")
		},
		RunE: o.answer(func(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency) (output.Report, error) {
			return check.Run(ctx, c, dependencies, given)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&given.WaiverTopic, waiverTopicFlag, "", "also check that this `TOPIC` would serve as the WaiverTopic")
	flags.StringVar(&given.RecheckTopic, "recheck-topic", "", "also check that this `TOPIC` would serve for the copies of early messages")
	flags.BoolVar(&given.FailOnWarning, "fail-on-warning", false, "exit with 1 for a warning too")
	flags.BoolVar(&given.All, "all", false, "don't shorten long lists")
	return command
}
