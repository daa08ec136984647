package waivers

import (
	"context"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

// Waive writes a waiver for the fleet.
func Waive(ctx context.Context, c *kafka.Connection, topic string, waiver watermark.Waiver) (output.Report, error) {
	written, err := watermark.WaiveFleet(ctx, c.TrackerConfig(topic), waiver)
	return &waiveReport{c.ClusterID(), written}, err
}

type waiveReport struct {
	ClusterID string           `json:"cluster_id"`
	Waiver    watermark.Waiver `json:"waiver"`
}

func (r *waiveReport) Describe(p *output.Page) {
	p.Linef("Waived group %s for gate %s until %s.", output.GroupName(r.Waiver.Group), output.GroupName(r.Waiver.Gate), clock(r.Waiver.Until))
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

func (r *enforceReport) Describe(p *output.Page) {
	p.Linef("Enforced group %s for gate %s.", output.GroupName(r.Group), output.GroupName(r.Gate))
	if r.WaiversError != "" {
		p.Line("The waivers that are still in force can't be listed: " + r.WaiversError)
	} else {
		describeInForce(p, r.Waivers)
	}
}
