package main

import (
	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/check"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

func newCheckCommand(o *options) *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "check DEPENDENCIES",
		Short: "Check the topics, groups, rights and commits before a deploy",
		Long: `Check that the topics and groups exist, that this login may read their offsets,
and that every partition with records has a commit. For a group with no commit,
list the groups that have one on that topic.

Exits with 0 if all is well, and with 1 if not.`,
		Example: `  headgate check -b localhost:9092 payments:graph, payments:aggregates
  headgate check --command-config client.properties "$DEPENDENCIES" --json`,
		RunE: o.answer(func(c *kafka.Connection, dependencies []watermark.Dependency) (output.Report, error) {
			return check.Run(c, dependencies, all)
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "don't shorten long lists")
	return command
}
