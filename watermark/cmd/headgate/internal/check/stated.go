package check

import (
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// addStated warns of a group that began after its topic's start, or has had a break. An old break gets only a note.
func (k *check) addStated(result stated.Result) {
	if result.Err != nil {
		k.warn(metadataUnknown, "%v", result.Err)
	}
	k.NeverRead = result.Starts
	var recent, old []stated.Start
	for _, start := range result.Starts {
		if start.IsRecent() {
			recent = append(recent, start)
		} else {
			old = append(old, start)
		}
	}
	for _, finding := range stated.Findings(recent) {
		warning := problem{State: beganLate}
		if finding.IsBreak() {
			warning.State = hadBreak
		}
		warning.Detail = "it " + finding.Phrase()
		for _, start := range finding {
			warning.Partitions = append(warning.Partitions, start.Partition)
		}
		k.Warnings = append(k.Warnings, warning)
	}
	for _, finding := range stated.Findings(old) {
		k.notes = append(k.notes, "it "+finding.Phrase())
	}
}
