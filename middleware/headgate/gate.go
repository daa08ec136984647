// Package headgate holds each Kafka message of a Watermill service until other
// consumer groups have committed past it.
//
// A [Gate] has two forms, and either is enough to never release early.
// [Gate.Middleware] is one line on a router. [Gate.NewSubscriber] takes the place
// of kafka.NewSubscriber, and holds messages before the router has them, which
// keeps rebalances quick and leaves the order of middleware free.
package headgate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/recheck"
	"github.com/headgate/headgate/middleware/internal/start"
	"github.com/headgate/headgate/watermark"
)

type (
	// Status is a snapshot of a gate.
	Status = watermark.Status
	// Hold is a wait that has ended.
	Hold = watermark.Hold
	// Early describes a message that went before its dependencies were known to be past it.
	Early = watermark.Early
)

// Config configures a [Gate].
type Config struct {
	// Tracker takes the readings. One serves every gate in a process. [New] needs
	// it, and [NewSubscriber] makes one if there is none.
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

	// WaiverTopic is [watermark.Config.WaiverTopic] for the tracker that [NewSubscriber]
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

	// Position, if set, tells the middleware where a message lies in Kafka, in
	// place of what watermill-kafka puts in its context. For tests on gochannel,
	// use headgatetest.Position.
	Position func(*message.Message) (watermark.Position, bool)
}

func (c Config) watchConfig() watermark.WatchConfig {
	return watermark.WatchConfig{
		Name: c.Name, Groups: c.Groups, Dependencies: c.Dependencies,
		Waived: c.Waived, ReleaseStaleAfter: c.ReleaseStaleAfter, OnHoldEnd: c.OnHoldEnd,
	}
}

// Validate reports the first mistake in the config.
func (c Config) Validate() error {
	if c.Tracker == nil {
		return errors.New("no tracker: set Tracker to one from watermark.NewTracker")
	}
	if c.Recheck != nil && c.Recheck.Publisher == nil {
		return errors.New("in Recheck: no publisher: set Publisher to one that uses acks=all, or let headgate.NewSubscriber make one")
	}
	return c.validateRules()
}

// validateRules checks all but what NewSubscriber can make.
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

// Gate holds messages until their dependencies have committed past them. It
// is safe for concurrent use, and needs closing only if its tracker outlives it.
type Gate struct {
	tracker     *watermark.Tracker
	watch       *watermark.Watch
	copies      *recheck.Copies // Nil if it makes none.
	copiesTopic string
	ownHolds    judge.OwnHolds
	losses      start.Losses
	groups      []string // Of every dependency and stage.
	ungated     []string
	position    func(*message.Message) (watermark.Position, bool)
}

// New returns a gate. The logger may be nil.
func New(config Config, logger watermill.LoggerAdapter) (*Gate, error) {
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("invalid gate config: %w", err)
	}
	watch, err := config.Tracker.NewWatch(config.watchConfig(), logger)
	if err != nil {
		return nil, fmt.Errorf("cannot make a gate: %w", err)
	}
	if read := watch.Status().WaiverTopic; config.WaiverTopic != "" && (read == nil || read.Topic != config.WaiverTopic) {
		return nil, errors.Join(fmt.Errorf("invalid gate config: WaiverTopic is %q, which the Tracker doesn't read: "+
			"set it in the tracker's watermark.Config", config.WaiverTopic), watch.Close())
	}
	g := &Gate{tracker: config.Tracker, watch: watch, groups: slices.Clone(config.Groups), ungated: slices.Clone(config.Ungated)}
	for _, d := range config.Dependencies {
		g.groups = append(g.groups, d.Groups()...)
	}
	if config.Recheck != nil {
		g.copiesTopic = config.Recheck.Topic
		g.copies, err = recheck.New(config.Tracker, config.watchConfig(), recheck.Config{
			Publisher: config.Recheck.Publisher, Topic: g.copiesTopic, Ungated: g.ungated, OwnHolds: &g.ownHolds, Logger: orNop(logger),
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("cannot make a gate: %w", err), watch.Close())
		}
	}
	g.position = g.positionFrom(config.Position)
	return g, nil
}

// judges returns the maker of one subscription's or handler's judges.
func (g *Gate) judges() judge.Maker {
	judges := judge.Live(g.watch)
	if g.copies != nil {
		judges = g.copies.Around(judges)
	}
	return judge.Following(judges, &g.ownHolds)
}

// hasCopies reports whether the topic is the gate's recheck topic.
func (g *Gate) hasCopies(topic string) bool { return g.copies != nil && topic == g.copiesTopic }

// Status returns a snapshot of the gate. It asks Kafka nothing.
func (g *Gate) Status() Status {
	status := g.watch.Status()
	status.OwnHolds = append(status.OwnHolds, g.ownHolds.Snapshot()...)
	status.Lost = g.losses.Snapshot()
	if g.copies != nil {
		g.copies.AddTo(&status)
	}
	return status
}

// Waive stops every dependency that has the group, in any stage, from holding
// messages. It is still read and shown, and each message that passes it is marked
// and counted. It fails if the gate doesn't depend on the group.
func (g *Gate) Waive(group string) error { return g.watch.Waive(group) }

// Enforce undoes [Gate.Waive], from the next delivery on. If the fleet's waiver
// of the group still stands, it says so in an error.
func (g *Gate) Enforce(group string) error { return g.watch.Enforce(group) }

// Close stops the readings that only this gate needed, and takes its topics out of
// its status. The tracker stays open. Close the gate's routers and subscribers first:
// a closed gate holds each message until its context ends, waived or not.
// A second call does nothing.
func (g *Gate) Close() error {
	err := g.watch.Close()
	if g.copies != nil {
		err = errors.Join(err, g.copies.Close())
	}
	return err
}

func errUncovered(err error) error {
	return fmt.Errorf("%w, or list the topic in Ungated to let it pass", err)
}

func orNop(logger watermill.LoggerAdapter) watermill.LoggerAdapter {
	if logger == nil {
		return watermill.NopLogger{}
	}
	return logger
}
