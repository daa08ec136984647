package check

import (
	"cmp"
	"fmt"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

func (r *Report) Describe(p *output.Page) {
	var failed []*stageCheck
	for _, k := range r.Checks {
		if !k.OK {
			failed = append(failed, k)
		}
	}
	shown := r.Checks
	if len(shown) > output.ScreenRows && !r.all {
		shown = failed[:min(len(failed), output.ScreenRows/2)]
	}

	if len(shown) > 0 {
		rows := [][]string{{"RESULT", "TOPIC", "GROUP", "FINDING"}}
		for _, k := range shown {
			rows = append(rows, k.rows(r.all)...)
		}
		p.Table(rows)
		p.Line("")
	}
	verdict := "All is well: " + output.Plural(len(r.Checks), "check") + " passed."
	if !r.OK {
		verdict = fmt.Sprintf("%d of %s failed.", len(failed), output.Plural(len(r.Checks), "check"))
	}
	if len(shown) < len(r.Checks) {
		verdict += " Use --all to see each."
	}
	p.Line(verdict)
}

func (k *stageCheck) rows(all bool) [][]string {
	result, findings := "ok", []string{k.success()}
	if !k.OK {
		result, findings = "FAILED", k.failures(all)
	}
	rows := [][]string{{result, k.Topic, cmp.Or(output.GroupName(k.Group), "-"), findings[0]}}
	for _, finding := range findings[1:] {
		rows = append(rows, []string{"", "", "", finding})
	}
	return rows
}

func (k *stageCheck) success() string {
	partitions := output.Plural(k.Partitions, "partition")
	switch {
	case k.Group == "":
		return "the topic has " + partitions
	case k.noCommit:
		return "no commit yet, but the topic is empty and the group exists"
	case len(k.Empty) > 0:
		return fmt.Sprintf("commits on %d of %s, and the rest are empty", k.Partitions-len(k.Empty), partitions)
	}
	return fmt.Sprintf("commits on %d of %s", k.Partitions, partitions)
}

func (k *stageCheck) failures(all bool) []string {
	var lines []string
	for _, problem := range k.Problems {
		line := string(problem.State)
		if n := len(problem.Partitions); n > 0 && n < k.Partitions && !k.noCommit {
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
	if len(k.OtherGroups) > 0 {
		lines = append(lines, "groups that commit on this topic: "+output.List(k.OtherGroups, output.GroupName, all))
	}
	if k.OtherGroupsError != "" {
		lines = append(lines, "not every group could be listed: "+k.OtherGroupsError)
	} else if k.OtherGroups != nil && len(k.OtherGroups) == 0 {
		lines = append(lines, "no group that this login may see commits on this topic")
	}
	return lines
}
