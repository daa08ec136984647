package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/waivers"
)

const waiverTopicFlag = "waiver-topic"

// waiverTask is a subcommand's work on the waiver topic.
type waiverTask func(ctx context.Context, c *kafka.Connection, topic string) (output.Report, error)

// onWaiverTopic gives a subcommand the --waiver-topic flag, and has it do the task once it has that and the required flags.
func (o *options) onWaiverTopic(command *cobra.Command, required []string, do waiverTask) {
	topic := command.Flags().String(waiverTopicFlag, "", "the `TOPIC` that the gates' trackers have as WaiverTopic")
	command.DisableFlagsInUseLine = true
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(command, fmt.Errorf("unexpected argument %q: it takes only flags, and a value with spaces needs quotes", args[0]))
		}
		var missing []string
		for _, name := range append([]string{waiverTopicFlag}, required...) {
			if flag := command.Flag(name); !flag.Changed || strings.TrimSpace(flag.Value.String()) == "" {
				missing = append(missing, "--"+name)
			}
		}
		if len(missing) > 0 {
			return usageError(command, fmt.Errorf("give %s", strings.Join(missing, ", ")))
		}
		c, err := kafka.Connect(o.connection)
		if err != nil {
			return err
		}
		defer c.Close()
		r, err := do(command.Context(), c, *topic)
		if err != nil {
			return err
		}
		return output.Print(command.OutOrStdout(), r, o.json)
	}
}

func newWaiversCommand(o *options) *cobra.Command {
	var history bool
	command := &cobra.Command{
		Use:   "waivers --waiver-topic TOPIC [--history]",
		Short: "List the fleet's waivers that are in force, or every record",
		Long: `List the fleet's waivers that are in force, or every record. It doesn't see a
waiver that a process has set for itself.

Exits with 0, whether or not there are any.`,
		Example: `  headgate waivers -b localhost:9092 --waiver-topic waivers
  headgate waivers -b localhost:9092 --waiver-topic waivers --history --json`,
	}
	o.onWaiverTopic(command, nil, func(ctx context.Context, c *kafka.Connection, topic string) (output.Report, error) {
		return waivers.List(ctx, c, topic, history)
	})
	command.Flags().BoolVar(&history, "history", false, "also list every record, the oldest first")
	return command
}

func newWaiveCommand(o *options) *cobra.Command {
	var waiver watermark.Waiver
	var length time.Duration
	command := &cobra.Command{
		Use:   "waive --waiver-topic TOPIC --gate NAME --group GROUP --for DURATION --reason TEXT",
		Short: "Let every instance of a gate go on without a group, for a time",
		Long: `Let every instance of a gate go on without a group, for a time. Their messages
go early until then. It replaces any waiver of that gate and group.

Exits with 0 once Kafka has the record. It can't tell whether a gate has that
name, so confirm on an instance's status page.`,
		Example: `  headgate waive -b localhost:9092 --waiver-topic waivers --gate aml --group graph --for 30m --reason "INC-204"`,
	}
	o.onWaiverTopic(command, []string{"gate", "group", "for", "reason"}, func(ctx context.Context, c *kafka.Connection, topic string) (output.Report, error) {
		waiver.Until = time.Now().Add(length)
		return waivers.Waive(ctx, c, topic, waiver)
	})
	addRecordFlags(command, &waiver)
	command.Flags().DurationVar(&length, "for", 0, "end it after this `DURATION`, such as 30m, and at most 24h")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		inRange := length >= time.Second && length <= waivers.Longest
		if command.Flags().Changed("for") && !inRange {
			return usageError(command, errors.New("--for must be from 1s to 24h: waive again to extend a waiver"))
		}
		return nil
	}
	return command
}

func newEnforceCommand(o *options) *cobra.Command {
	var record watermark.Waiver
	command := &cobra.Command{
		Use:   "enforce --waiver-topic TOPIC --gate NAME --group GROUP",
		Short: "End a waiver before its time",
		Long: `End a waiver before its time, and list those that are still in force. It doesn't
lift a waiver that a process has set for itself.

Exits with 0 once Kafka has the record, whether or not there was such a waiver.`,
		Example: `  headgate enforce -b localhost:9092 --waiver-topic waivers --gate aml --group graph`,
	}
	o.onWaiverTopic(command, []string{"gate", "group"}, func(ctx context.Context, c *kafka.Connection, topic string) (output.Report, error) {
		return waivers.Enforce(ctx, c, topic, record)
	})
	addRecordFlags(command, &record)
	return command
}

func addRecordFlags(command *cobra.Command, record *watermark.Waiver) {
	flags := command.Flags()
	flags.StringVar(&record.Gate, "gate", "", "the `NAME` in the gate's config")
	flags.StringVar(&record.Group, "group", "", "the consumer `GROUP` that the gate depends on")
	flags.StringVar(&record.Reason, "reason", "", "why, as `TEXT` of at most 1,000 bytes")
	flags.StringVar(&record.Author, "author", defaultAuthor(), "who, as `TEXT` of at most 200 bytes")
}

// defaultAuthor returns user@host. In a container, the user may have no name.
func defaultAuthor() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return name + "@" + cmp.Or(host, "unknown")
}
