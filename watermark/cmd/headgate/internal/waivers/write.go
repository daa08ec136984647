package waivers

import (
	"context"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/names"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

// namesTimeout is how long a waiver's report waits for the list of groups. Part of Kafka may be down, and the waiver is in force by then.
const namesTimeout = 2 * time.Second

// Waive writes a waiver for the fleet, and then warns if Kafka knows no such group.
func Waive(ctx context.Context, c *kafka.Connection, topic string, waiver watermark.Waiver) (output.Report, error) {
	written, err := watermark.WaiveFleet(ctx, c.TrackerConfig(topic), waiver)
	if err != nil {
		return nil, err
	}
	ctx, cancel := kafka.Within(ctx, max(namesTimeout, c.StepTimeout()/4))
	defer cancel()
	groups, err := c.Groups(ctx, waiver.Group)
	r := &waiveReport{ClusterID: c.ClusterID(), Waiver: written}
	switch {
	case slices.Contains(groups, waiver.Group):
		return r, nil
	case err != nil:
		r.Warning = "not every group could be listed, so the name is unchecked: " + err.Error()
	case len(groups) == 0:
		r.Warning = "Kafka lists no group at all to this login, so the name is unchecked"
	default:
		r.Warning = "Kafka knows no group " + output.GroupName(waiver.Group) + ", or this login may not see it"
	}
	r.LikelyGroups = names.Likely(groups, waiver.Group)
	return r, nil
}

type waiveReport struct {
	ClusterID string           `json:"cluster_id"`
	Waiver    watermark.Waiver `json:"waiver"`
	// Warning is set unless Kafka lists the group.
	Warning      string   `json:"warning,omitempty"`
	LikelyGroups []string `json:"likely_groups,omitempty"`
}

func (r *waiveReport) WriteText(p *output.Page) {
	p.Linef("Waived group %s for gate %s until %s.", output.GroupName(r.Waiver.Group), output.GroupName(r.Waiver.Gate), output.Clock(r.Waiver.Until))
	if r.Warning != "" {
		p.Linef("Warning: %s.", r.Warning)
	}
	if len(r.LikelyGroups) > 0 {
		p.Line("Groups with a similar name: " + output.List(r.LikelyGroups[:min(len(r.LikelyGroups), 5)], output.GroupName, true))
	}
	p.Line("This command can't tell whether a gate has that name and depends on that group.")
	p.Line(`To confirm, find the waiver on an instance's status page, or "Dependency waived for the fleet" in its log.`)
}

// Enforce ends a waiver, and lists those that are left.
func Enforce(ctx context.Context, c *kafka.Connection, topic string, record watermark.Waiver) (output.Report, error) {
	if err := watermark.EnforceFleet(ctx, c.TrackerConfig(topic), record.Gate, record.Group, record.Author, record.Reason); err != nil {
		return nil, err
	}
	// A misspelt name shows as a waiver that is still there.
	r := &enforceReport{ClusterID: c.ClusterID(), Gate: record.Gate, Group: record.Group}
	if inForce, _, err := watermark.ReadWaivers(ctx, c.TrackerConfig(topic)); err != nil {
		r.WaiversError = err.Error()
	} else {
		r.Waivers = orEmpty(inForce)
	}
	return r, nil
}

type enforceReport struct {
	ClusterID    string             `json:"cluster_id"`
	Gate         string             `json:"gate"`
	Group        string             `json:"group"`
	Waivers      []watermark.Waiver `json:"waivers,omitzero"`
	WaiversError string             `json:"waivers_error,omitempty"`
}

func (r *enforceReport) WriteText(p *output.Page) {
	p.Linef("Enforced group %s for gate %s.", output.GroupName(r.Group), output.GroupName(r.Gate))
	if r.WaiversError != "" {
		p.Line("The waivers that are still in force can't be listed: " + r.WaiversError)
	} else {
		writeInForce(p, r.Waivers)
	}
}
