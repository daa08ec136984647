package watermark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/waiver"
)

const defaultName = waiver.DefaultGate

// WatchConfig configures a [Watch]. Each field means what it does in headgate.Config.
type WatchConfig struct {
	Name              string
	Groups            []string
	Dependencies      []Dependency
	Waived            []string
	ReleaseStaleAfter time.Duration
	OnHoldEnd         func(context.Context, Hold)

	// IgnoreFleetWaivers keeps the waiver topic from applying to the watch.
	IgnoreFleetWaivers bool

	// CopyTopic, if set, says that the watch's messages are copies which lie in that topic. They are
	// judged by their originals' positions, but it is that topic's retention that may delete them.
	CopyTopic string
}

// Validate reports the first mistake in the config.
func (c WatchConfig) Validate() error {
	switch {
	case len(c.Groups) == 0 && len(c.Dependencies) == 0:
		return errors.New("no dependency: set Groups or Dependencies")
	case len(c.Groups) > 0 && len(c.Dependencies) > 0:
		return errors.New("both Groups and Dependencies are set: keep Groups for every topic, or Dependencies to go topic by topic")
	case c.ReleaseStaleAfter < 0:
		return fmt.Errorf("ReleaseStaleAfter is negative (%s): leave it zero to turn it off", c.ReleaseStaleAfter)
	case c.ReleaseStaleAfter > 0 && c.ReleaseStaleAfter < time.Millisecond:
		return fmt.Errorf("ReleaseStaleAfter is %s, which would hold nothing: give it a unit, as in 2 * time.Second", c.ReleaseStaleAfter)
	}
	errs := []error{validName("gate name", cmp.Or(c.Name, defaultName))}
	if c.CopyTopic != "" {
		errs = append(errs, validTopic(c.CopyTopic))
	}
	for _, group := range c.Groups {
		errs = append(errs, validName("group", group))
	}
	for _, d := range c.Dependencies {
		errs = append(errs, d.Validate())
	}
	groups := c.groups()
	for _, group := range c.Waived {
		if err := groups.dependsOn(group); err != nil {
			errs = append(errs, fmt.Errorf("in Waived: %w", err))
		}
	}
	return cmp.Or(errs...)
}

// groups returns the groups of every dependency and stage.
func (c WatchConfig) groups() groupSet {
	all := slices.Clone(c.Groups)
	for _, d := range c.Dependencies {
		all = append(all, d.Groups()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// groupSet has the groups that a watch depends on, sorted and once each.
type groupSet []string

// dependsOn returns an error if the group is not in the set.
func (g groupSet) dependsOn(group string) error {
	if _, found := slices.BinarySearch(g, group); found {
		return nil
	}
	choices := fmt.Sprintf("%q", []string(g))
	return fmt.Errorf("group %.300q is not a dependency: choose from %.1000s", group, choices)
}
