package status

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// A summary has the worst partitions of the worst topic, and a line for each of the next topics.
const (
	summaryPartitions = 8
	summaryTopics     = 5
	summaryGroups     = 4 // With more, their commits would make the table too wide.
)

// WriteText writes each topic's table, or a summary if the partitions wouldn't fit a screen.
func (r *report) WriteText(p *output.Page) {
	r.writeTopics(p)
	r.writeWaivers(p)
}

func (r *report) writeTopics(p *output.Page) {
	partitions := 0
	for _, t := range r.Topics {
		partitions += len(t.Partitions)
	}
	tooLong := partitions > 2*output.ScreenRows || len(r.Topics) > summaryTopics
	if tooLong && !r.all {
		r.summarize(p, partitions)
		return
	}
	for i, t := range r.Topics {
		if i > 0 {
			p.Line("")
		}
		t.write(p, t.Partitions, t.groups)
	}
}

func (r *report) summarize(p *output.Page, partitions int) {
	topics := slices.SortedStableFunc(slices.Values(r.Topics), worstTopicFirst)
	worst := topics[0]
	rows := slices.SortedStableFunc(slices.Values(worst.Partitions), worstPartitionFirst)
	rows = rows[:min(len(rows), summaryPartitions)]
	groups := worst.groups
	if len(groups) > summaryGroups {
		groups = nil
	}
	worst.write(p, rows, groups)
	p.Line("")
	for _, t := range topics[1:min(len(topics), summaryTopics)] {
		p.Line(t.heading())
		t.writeUnread(p)
	}
	p.Linef("Shown worst first: %d of %s in %s. Use --all for the rest.", len(rows), output.Plural(partitions, "partition"), output.Plural(len(topics), "topic"))
}

func (t topicStatus) write(p *output.Page, rows []partitionStatus, groups []string) {
	p.Line(t.heading())
	if t.Detail != "" {
		p.Line(t.Detail)
	}
	if len(rows) == 0 {
		return
	}
	lacksWatermark := func(row partitionStatus) bool { return row.State == watermark.StateBehind && row.Lag == lag.Unknown }
	if t.State == watermark.StateBehind && slices.ContainsFunc(rows, lacksWatermark) {
		p.Line("Only a running gate knows the watermark while a later stage is behind.")
	}
	if t.Group != nil {
		p.Line(t.groupHeading())
	}
	t.writeUnread(p)
	p.Line("")
	p.Table(t.table(rows, groups))
}

// writeUnread writes what the groups never read, and how long they have for what is left.
func (t topicStatus) writeUnread(p *output.Page) {
	for _, group := range t.groups {
		if n := t.DeletedUnread[group]; n > 0 {
			p.Linef("Kafka has deleted %s that %s had not passed.", output.Plural(n, "offset"), output.GroupName(group))
		}
	}
	for _, finding := range stated.Findings(t.NeverRead) {
		p.Linef("%s %s.", output.GroupName(finding.Stage().Group), finding.Phrase())
	}
	if t.MetadataError != "" {
		p.Line("What the commits state is unknown: " + t.MetadataError)
	}
	if t.Age != nil {
		p.Linef("The oldest record that %s hasn't passed %s.", output.GroupName(t.oldest.slowest), t.Phrase())
	}
	if t.Unknown != "" {
		p.Line("Retention is unknown: " + t.Unknown)
	}
}

func (t topicStatus) heading() string {
	if len(t.Partitions) == 0 {
		return fmt.Sprintf("%s: %s", t.Topic, t.State)
	}
	heading := fmt.Sprintf("%s: %s, lag %s", t.Topic, output.Plural(len(t.Partitions), "partition"),
		t.total(t.Lag, func(row partitionStatus) int64 { return row.Lag }))
	if t.Laggard == (watermark.Stage{}) {
		return heading + ", no laggard"
	}
	count := t.count(func(row partitionStatus) bool { return row.Laggard == t.Laggard && row.State == t.State })
	return fmt.Sprintf("%s, laggard %s (%s on %d)", heading, t.stageName(t.Laggard), t.State, count)
}

func (t topicStatus) groupHeading() string {
	g := t.Group
	heading := fmt.Sprintf("%s: lag %s, releasable %s, held %s", output.GroupName(g.Name),
		t.total(g.Lag, func(row partitionStatus) int64 { return row.Group.Lag }),
		t.total(g.Releasable, func(row partitionStatus) int64 { return row.Group.Releasable }),
		t.total(g.Held, func(row partitionStatus) int64 { return row.Group.Held }))
	if g.State == "" {
		return heading
	}
	heading += fmt.Sprintf(" (%s on %d", g.State, t.count(func(row partitionStatus) bool { return row.Group.State == g.State }))
	if g.Detail != "" {
		heading += ": " + g.Detail
	}
	return heading + ")"
}

// total writes a sum over the partitions, and says if some are missing from it.
func (t topicStatus) total(sum int64, part func(partitionStatus) int64) string {
	switch {
	case t.count(func(row partitionStatus) bool { return part(row) == lag.Unknown }) == 0:
		return output.Number(sum)
	case sum > 0:
		return output.Number(sum) + " or more"
	}
	return "unknown"
}

func (t topicStatus) count(match func(partitionStatus) bool) int {
	n := 0
	for _, row := range t.Partitions {
		if match(row) {
			n++
		}
	}
	return n
}

func (t topicStatus) stageName(s watermark.Stage) string {
	if s.Topic == t.Topic || s.Topic == "" {
		return output.GroupName(s.Group)
	}
	return s.Topic + ":" + output.GroupName(s.Group)
}

func (t topicStatus) table(rows []partitionStatus, groups []string) [][]string {
	header := []string{"PARTITION"}
	for _, group := range groups {
		header = append(header, output.GroupName(group))
	}
	header = append(header, "WATERMARK", "END", "LAG", "AGE", "STATE", "LAGGARD")
	if t.Group != nil {
		header = append(header, output.GroupName(t.Group.Name), "RELEASABLE", "HELD")
	}
	table := [][]string{header}
	for _, row := range rows {
		cells := []string{output.Number(int64(row.Partition))}
		for _, group := range groups {
			cells = append(cells, output.Number(row.Commits[group]))
		}
		age := "-"
		if row.Age != nil {
			age = output.Duration(*row.Age)
		}
		cells = append(cells, output.Number(row.Watermark), output.Number(row.End), output.Number(row.Lag))
		cells = append(cells, age, string(row.State), cmp.Or(t.stageName(row.Laggard), "-"))
		if g := row.Group; g != nil {
			cells = append(cells, output.Number(*g.Committed), output.Number(g.Releasable), output.Number(g.Held))
		}
		table = append(table, cells)
	}
	return table
}
