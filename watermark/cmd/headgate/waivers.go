package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
)

const longestWaiver = 24 * time.Hour

// waiverTask is a subcommand's work on the waiver topic.
type waiverTask func(ctx context.Context, config watermark.Config, clusterID string) (report, error)

// onWaiverTopic gives a subcommand the --waiver-topic flag, and has it do the task once it has that and the required flags.
func (o *options) onWaiverTopic(command *cobra.Command, required []string, do waiverTask) {
	const topicFlag = "waiver-topic"
	topic := command.Flags().String(topicFlag, "", "the `TOPIC` that the gates' trackers have as WaiverTopic")
	command.DisableFlagsInUseLine = true
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(command, fmt.Errorf("unexpected argument %q: it takes only flags, and a value with spaces needs quotes", args[0]))
		}
		var missing []string
		for _, name := range append([]string{topicFlag}, required...) {
			if flag := command.Flag(name); !flag.Changed || strings.TrimSpace(flag.Value.String()) == "" {
				missing = append(missing, "--"+name)
			}
		}
		if len(missing) > 0 {
			return usageError(command, fmt.Errorf("give %s", strings.Join(missing, ", ")))
		}
		c, err := o.connection.connect()
		if err != nil {
			return err
		}
		defer c.close()
		config := c.trackerConfig()
		config.WaiverTopic = *topic
		r, err := do(command.Context(), config, c.tracker.ClusterID())
		if err != nil {
			return err
		}
		return o.print(command.OutOrStdout(), r)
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
	o.onWaiverTopic(command, nil, func(ctx context.Context, config watermark.Config, clusterID string) (report, error) {
		inForce, records, err := watermark.ReadWaivers(ctx, config)
		r := &waiversReport{ClusterID: clusterID, Waivers: orEmpty(inForce)}
		entries, recent := []historyEntry{}, false
		for i, record := range records {
			entry := historyEntry{actionOf(record), record}
			entries, recent = append(entries, entry), recent || time.Since(record.Since) < longestWaiver
			if record.Refused != "" && (recent || i == len(records)-1) {
				r.Refused = &entry
			}
		}
		if history {
			r.History = entries
		}
		return r, err
	})
	command.Flags().BoolVar(&history, "history", false, "also list every record, the oldest first")
	return command
}

type waiversReport struct {
	ClusterID string             `json:"cluster_id"`
	Waivers   []watermark.Waiver `json:"waivers"`
	// Refused is the latest refused record, if it is the last or may have ended a waiver that would still be in force.
	Refused *historyEntry  `json:"refused,omitempty"`
	History []historyEntry `json:"history,omitzero"`
}

type historyEntry struct {
	Action string `json:"action"`
	watermark.WaiverRecord
}

func actionOf(r watermark.WaiverRecord) string {
	switch {
	case r.Refused != "":
		return "refused"
	case r.Until.IsZero():
		return "enforce"
	default:
		return "waive"
	}
}

func (r *waiversReport) describe(p *page) {
	if len(r.History) > 0 {
		rows := [][]string{{"OFFSET", "TIME", "ACTION", "GATE", "GROUP", "UNTIL", "AUTHOR", "REASON"}}
		for _, e := range r.History {
			reason := e.Reason
			if e.Refused != "" {
				reason = "(" + e.Refused + ")"
			}
			rows = append(rows, []string{
				strconv.FormatInt(e.Offset, 10), clock(e.Since), e.Action, cell(e.Gate), cell(e.Group), clock(e.Until), cell(e.Author), reason,
			})
		}
		p.table(rows)
		p.line("")
	}
	describeInForce(p, r.Waivers)
	if r.Refused != nil {
		p.linef("The record at offset %d was refused, and ended every waiver before it: %s", r.Refused.Offset, r.Refused.Refused)
	}
}

func describeInForce(p *page, waivers []watermark.Waiver) {
	if len(waivers) == 0 {
		p.line("No waiver is in force.")
		return
	}
	p.line("In force:")
	rows := [][]string{{"GATE", "GROUP", "UNTIL", "LEFT", "AUTHOR", "REASON"}}
	for _, w := range waivers {
		left := max(time.Until(w.Until), 0).Round(time.Second)
		rows = append(rows, []string{cell(w.Gate), cell(w.Group), clock(w.Until), left.String(), cell(w.Author), w.Reason})
	}
	p.table(rows)
}

// cell quotes a name that could pass for two columns.
func cell(name string) string {
	if name == "" {
		return "-"
	}
	return groupName(name)
}

func clock(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](items []T) []T { return append([]T{}, items...) }
