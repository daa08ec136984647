package headgate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// Config configures a [Gate].
type Config struct {
	// Tracker takes the readings. One serves every gate in a process. [New] needs
	// it, and [Attach] and [NewSubscriber] make one if there is none.
	Tracker *watermark.Tracker

	// Groups are dependencies on every topic that reaches the gate.
	Groups []string

	// Dependencies are given topic by topic, in place of Groups.
	Dependencies []watermark.Dependency

	// Ungated lists the topics that pass freely. Any other topic that has no dependency is an error.
	Ungated []string

	// Name tells gates apart in logs, status and metrics. The default is "default".
	Name string

	// Waived lists the groups that start out as after [Gate.Waive].
	Waived []string

	// WaiverTopic is [watermark.Config.WaiverTopic] for the tracker that [Attach] or [NewSubscriber]
	// makes. With a Tracker of your own it must be empty, or the same as that one's.
	WaiverTopic string

	// ReleaseStaleAfter, if set, lets a message go early once its record's
	// timestamp is that old, and at the latest that long after it arrived. An old
	// message still waits for the first reading. See [EarlyFromCtx].
	ReleaseStaleAfter time.Duration

	// Recheck, if set, has each message that goes early handled again on fresh data.
	Recheck *Recheck

	// OnHoldEnd, if set, is called after each hold, with the message's context
	// and with no lock held. The message waits for it, and calls for different
	// partitions may overlap. With the subscriber, no Recoverer covers it.
	OnHoldEnd func(context.Context, Hold)

	// Position, if set, tells the middleware where a message lies in Kafka, if it
	// comes from no attached subscriber. For tests on gochannel, use headgatetest.Position.
	Position func(*message.Message) (watermark.Position, bool)
}

func (c Config) watchConfig() watermark.WatchConfig {
	return watermark.WatchConfig{
		Name:              c.Name,
		Groups:            c.Groups,
		Dependencies:      c.Dependencies,
		Waived:            c.Waived,
		ReleaseStaleAfter: c.ReleaseStaleAfter,
		OnHoldEnd:         c.OnHoldEnd,
	}
}

// Validate reports the first mistake in the config.
func (c Config) Validate() error {
	if c.Tracker == nil {
		return errors.New("no tracker: set Tracker to one from watermark.NewTracker")
	}
	return c.validateRules()
}

// validateRules checks all but the Tracker, which Attach and NewSubscriber can make.
func (c Config) validateRules() error {
	for _, topic := range c.Ungated {
		if topic == "" || topic != strings.TrimSpace(topic) {
			return fmt.Errorf("topic %q in Ungated is empty or has space around it: give its exact name", topic)
		}
		if slices.ContainsFunc(c.Dependencies, func(d watermark.Dependency) bool { return d.Topic == topic }) {
			return fmt.Errorf("topic %q is in both Dependencies and Ungated: remove it from one", topic)
		}
	}
	if c.Recheck != nil {
		if err := c.Recheck.validate(c); err != nil {
			return fmt.Errorf("in Recheck: %w", err)
		}
	}
	return c.watchConfig().Validate()
}

// clone returns a config that later changes to the caller's slices don't reach.
func (c Config) clone() Config {
	c.Groups = slices.Clone(c.Groups)
	c.Ungated = slices.Clone(c.Ungated)
	c.Dependencies = slices.Clone(c.Dependencies)
	for i, d := range c.Dependencies {
		c.Dependencies[i].Then = slices.Clone(d.Then)
	}
	return c
}
