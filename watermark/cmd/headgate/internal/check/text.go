package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

// WriteText writes a table and a verdict. It leaves out the checks that passed if there are many.
func (r *report) WriteText(p *output.Page) {
	var failed, warned []*check
	for _, k := range r.Checks {
		if !k.OK {
			failed = append(failed, k)
		} else if len(k.Warnings) > 0 {
			warned = append(warned, k)
		}
	}
	shown := r.Checks
	if len(shown) > output.ScreenRows && !r.options.All {
		shown = slices.Concat(failed, warned)
		shown = shown[:min(len(shown), output.ScreenRows/2)]
	}

	if len(shown) > 0 {
		rows := [][]string{{"RESULT", "TOPIC", "GROUP", "FINDING"}}
		for _, k := range shown {
			rows = append(rows, k.rows(r.options.All)...)
		}
		p.Table(rows)
		p.Line("")
	}
	checks := output.Plural(len(r.Checks), "check")
	verdict := checks + " passed, of names, rights, commits and retention. No check shows that a group is running."
	if len(failed) > 0 {
		verdict = fmt.Sprintf("%d of %s failed.", len(failed), checks)
	} else if len(warned) > 0 {
		verdict = fmt.Sprintf("%d of %s gave a warning.", len(warned), checks)
	}
	if len(shown) < len(r.Checks) {
		verdict += " Use --all to see each."
		r.writeFurthestBehind(p)
	}
	p.Line(verdict)
}

// writeFurthestBehind names the group with the oldest record, since a shortened report may leave its row out.
func (r *report) writeFurthestBehind(p *output.Page) {
	var furthest *check
	for _, k := range r.Checks {
		if k.Age != nil && (furthest == nil || *k.Age > *furthest.Age) {
			furthest = k
		}
	}
	if furthest != nil {
		p.Linef("Furthest behind: %s on %s, whose oldest record is %s old.", output.GroupName(furthest.Group), furthest.Topic, output.Duration(*furthest.Age))
	}
}

func (k *check) rows(all bool) [][]string {
	result := "ok"
	findings := slices.Concat(k.lines(k.Problems, all), k.lines(k.Warnings, all), k.hints(all))
	switch {
	case !k.OK:
		result = "FAILED"
	case len(k.Warnings) > 0:
		result = "WARNING"
	default:
		findings = []string{k.success()}
	}
	findings = slices.Concat(findings, k.notes, k.lagLine())
	rows := [][]string{{result, k.Topic, cmp.Or(output.GroupName(k.Group), "-"), findings[0]}}
	for _, finding := range findings[1:] {
		rows = append(rows, []string{"", "", "", finding})
	}
	return rows
}

// lagLine returns a line on the group's lag, or none if it has no lag or a warning speaks of it.
func (k *check) lagLine() []string {
	isNear := slices.ContainsFunc(k.Warnings, func(p problem) bool { return p.State == nearRetention })
	if k.Lag == 0 || isNear {
		return nil
	}
	line := "behind by " + output.Plural(k.Lag, "offset")
	if k.Age != nil {
		line += ", and the oldest record that it hasn't passed is " + output.Duration(*k.Age) + " old"
	}
	return []string{line}
}

func (k *check) success() string {
	partitions := output.Plural(k.Partitions, "partition")
	switch {
	case k.Use == forWaivers:
		return "it can take waivers, and keeps them " + k.keeps
	case k.Use == forRecheck:
		return "it can take copies, and keeps them " + k.keeps
	case k.Group == "":
		return "the topic has " + partitions
	case k.noCommit:
		return "no commit yet, but the topic is empty and the group exists"
	case len(k.Empty) > 0:
		return fmt.Sprintf("commits on %d of %s, and the rest are empty", k.Partitions-len(k.Empty), partitions)
	}
	return fmt.Sprintf("commits on %d of %s", k.Partitions, partitions)
}

func (k *check) lines(problems []problem, all bool) (lines []string) {
	for _, problem := range problems {
		line := string(problem.State)
		n := len(problem.Partitions)
		onSomePartitions := n > 0 && n < k.Partitions
		if onSomePartitions && !k.noCommit {
			line += fmt.Sprintf(" on %d of %s (%s)", n, output.Plural(k.Partitions, "partition"),
				output.List(problem.Partitions, func(p int32) string { return output.Number(int64(p)) }, all))
		}
		if problem.Detail != "" {
			line += ": " + problem.Detail
		} else if problem.State == watermark.StateNeverCommitted && k.noCommit {
			line += ": check the name, and that the group runs"
		}
		lines = append(lines, line)
	}
	return lines
}

// hints returns lines about the group that may have been meant.
func (k *check) hints(all bool) (lines []string) {
	if len(k.OtherGroups) > 0 {
		lines = append(lines, "groups that commit on this topic: "+output.List(k.OtherGroups, output.GroupName, all))
	}
	if len(k.LikelyGroups) > 0 && !slices.Contains(k.OtherGroups, k.LikelyGroups[0]) {
		lines = append(lines, "groups with a similar name: "+output.List(k.LikelyGroups, output.GroupName, all))
	}
	if k.OtherGroupsError != "" {
		lines = append(lines, "not every group could be listed: "+k.OtherGroupsError)
	} else if k.OtherGroups != nil && len(k.OtherGroups) == 0 {
		lines = append(lines, "no group that this login may see commits on this topic")
	}
	return lines
}
