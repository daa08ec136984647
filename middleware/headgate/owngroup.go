package headgate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/headgate/headgate/watermark"
)

// refuseOwnGroup fails if a subscriber in this group would wait for itself. It may
// wait for its own group on another topic, unless that topic waits for the first in turn.
func (c Config) refuseOwnGroup(group string) error {
	waitsForItself := slices.Contains(c.Groups, group)
	for _, d := range c.Dependencies {
		waitsForItself = waitsForItself || c.waitsFor(group, d.Topic, d.Topic, map[string]bool{})
	}
	if waitsForItself {
		return fmt.Errorf("consumer group %q would wait for itself forever: remove it from the gate's dependencies, "+
			"or give this subscriber a gate of its own", group)
	}
	return nil
}

// waitsFor reports whether the group's messages on a topic wait for its own commits on the target, directly or through other topics.
func (c Config) waitsFor(group, topic, target string, seen map[string]bool) bool {
	if seen[topic] {
		return false
	}
	seen[topic] = true
	for _, d := range c.Dependencies {
		if d.Topic != topic {
			continue
		}
		first := watermark.Stage{Topic: cmp.Or(d.Origin, d.Topic), Group: d.Group}
		for _, stage := range append([]watermark.Stage{first}, d.Then...) {
			if stage.Group == group && (stage.Topic == target || c.waitsFor(group, stage.Topic, target, seen)) {
				return true
			}
		}
	}
	return false
}
