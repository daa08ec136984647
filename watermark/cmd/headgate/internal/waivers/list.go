// Package waivers writes and lists the fleet's waivers.
package waivers

import (
	"context"
	"strconv"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

// Longest is how long a waiver may last.
const Longest = 24 * time.Hour

// List reads the waivers that are in force, and with history every record.
func List(ctx context.Context, c *kafka.Connection, topic string, history bool) (output.Report, error) {
	inForce, records, err := watermark.ReadWaivers(ctx, c.TrackerConfig(topic))
	r := &waiversReport{ClusterID: c.ClusterID(), Waivers: orEmpty(inForce)}
	entries := []historyEntry{}
	recent := false // A record so far is young enough for its waiver to be in force.
	for i, record := range records {
		entry := historyEntry{actionOf(record), record}
		entries = append(entries, entry)
		recent = recent || time.Since(record.Since) < Longest
		isLast := i == len(records)-1
		if record.Refused != "" && (recent || isLast) {
			r.Refused = &entry
		}
	}
	if history {
		r.History = entries
	}
	return r, err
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

func (r *waiversReport) WriteText(p *output.Page) {
	if len(r.History) > 0 {
		rows := [][]string{{"OFFSET", "TIME", "ACTION", "GATE", "GROUP", "UNTIL", "AUTHOR", "REASON"}}
		for _, e := range r.History {
			reason := e.Reason
			if e.Refused != "" {
				reason = "(" + e.Refused + ")"
			}
			rows = append(rows, []string{
				strconv.FormatInt(e.Offset, 10), output.Clock(e.Since), e.Action, cell(e.Gate), cell(e.Group), output.Clock(e.Until), cell(e.Author), reason,
			})
		}
		p.Table(rows)
		p.Line("")
	}
	writeInForce(p, r.Waivers)
	if r.Refused != nil {
		p.Linef("The record at offset %d was refused, and ended every waiver before it: %s", r.Refused.Offset, r.Refused.Refused)
	}
}

func writeInForce(p *output.Page, waivers []watermark.Waiver) {
	if len(waivers) == 0 {
		p.Line("There is no waiver for the fleet.")
	} else {
		p.Line("In force for the fleet:")
		p.Table(inForceTable(waivers))
	}
	p.Line("This command can't see a waiver that a service has set for itself, with Config.Waived or Gate.Waive: its status page shows that.")
}

func inForceTable(waivers []watermark.Waiver) [][]string {
	rows := [][]string{{"GATE", "GROUP", "UNTIL", "LEFT", "AUTHOR", "REASON"}}
	for _, w := range waivers {
		left := max(time.Until(w.Until), 0).Round(time.Second)
		rows = append(rows, []string{cell(w.Gate), cell(w.Group), output.Clock(w.Until), left.String(), cell(w.Author), w.Reason})
	}
	return rows
}

// cell quotes a name that could pass for two columns.
func cell(name string) string {
	if name == "" {
		return "-"
	}
	return output.GroupName(name)
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](items []T) []T { return append([]T{}, items...) }
