package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
)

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
	o.onWaiverTopic(command, []string{"gate", "group", "for", "reason"}, func(ctx context.Context, config watermark.Config, clusterID string) (report, error) {
		waiver.Until = time.Now().Add(length)
		written, err := watermark.WaiveFleet(ctx, config, waiver)
		return &waiveReport{clusterID, written}, err
	})
	addRecordFlags(command, &waiver)
	command.Flags().DurationVar(&length, "for", 0, "end it after this `DURATION`, such as 30m, and at most 24h")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed("for") && (length < time.Second || length > longestWaiver) {
			return usageError(command, errors.New("--for must be from 1s to 24h: waive again to extend a waiver"))
		}
		return nil
	}
	return command
}

type waiveReport struct {
	ClusterID string           `json:"cluster_id"`
	Waiver    watermark.Waiver `json:"waiver"`
}

func (r *waiveReport) describe(p *page) {
	p.linef("Waived group %s for gate %s until %s.", groupName(r.Waiver.Group), groupName(r.Waiver.Gate), clock(r.Waiver.Until))
	p.line("This command can't tell whether a gate has that name and depends on that group.")
	p.line(`To confirm, find the waiver on an instance's status page, or "Dependency waived for the fleet" in its log.`)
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
	o.onWaiverTopic(command, []string{"gate", "group"}, func(ctx context.Context, config watermark.Config, clusterID string) (report, error) {
		if err := watermark.EnforceFleet(ctx, config, record.Gate, record.Group, record.Author, record.Reason); err != nil {
			return nil, err
		}
		// A misspelt name shows as a waiver that is still there.
		r := &enforceReport{ClusterID: clusterID, Gate: record.Gate, Group: record.Group}
		if inForce, _, err := watermark.ReadWaivers(ctx, config); err != nil {
			r.WaiversError = err.Error()
		} else {
			r.Waivers = orEmpty(inForce)
		}
		return r, nil
	})
	addRecordFlags(command, &record)
	return command
}

type enforceReport struct {
	ClusterID    string             `json:"cluster_id"`
	Gate         string             `json:"gate"`
	Group        string             `json:"group"`
	Waivers      []watermark.Waiver `json:"waivers,omitzero"`
	WaiversError string             `json:"waivers_error,omitempty"`
}

func (r *enforceReport) describe(p *page) {
	p.linef("Enforced group %s for gate %s.", groupName(r.Group), groupName(r.Gate))
	if r.WaiversError != "" {
		p.line("The waivers that are still in force can't be listed: " + r.WaiversError)
	} else {
		describeInForce(p, r.Waivers)
	}
}

func addRecordFlags(command *cobra.Command, record *watermark.Waiver) {
	flags := command.Flags()
	flags.StringVar(&record.Gate, "gate", "", "the `NAME` in the gate's config")
	flags.StringVar(&record.Group, "group", "", "the consumer `GROUP` that the gate depends on")
	flags.StringVar(&record.Reason, "reason", "", "why, as `TEXT` of at most 1,000 bytes")
	flags.StringVar(&record.Author, "author", defaultAuthor(), "who, as `TEXT` of at most 200 bytes")
}

// defaultAuthor is user@host. In a container, the user may have no name.
func defaultAuthor() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return name + "@" + cmp.Or(host, "unknown")
}
