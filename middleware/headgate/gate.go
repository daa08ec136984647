// Package headgate holds each Kafka message of a Watermill service until other
// consumer groups have committed past it.
//
//	gate, err := headgate.Attach(&subscriberConfig, headgate.Config{Groups: []string{"graph"}}, logger)
//	subscriber, err := kafka.NewSubscriber(subscriberConfig, logger)
//	router.AddMiddleware(gate.Middleware)
//
// Start with [Attach]. A handler reports a dependency that doesn't answer with [Unavailable],
// and learns from [EarlyFromCtx] that a message went ahead of one. [StatusHandler] shows what is held, and why.
//
// [NewSubscriber] is the gate's other form, which holds messages before the router has them.
package headgate

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/claim"
	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/recheck"
	"github.com/headgate/headgate/middleware/internal/start"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/textlog"
)

type (
	// Status is a snapshot of a gate.
	Status = watermark.Status
	// Hold is a wait that has ended.
	Hold = watermark.Hold
	// Early describes a message that went before its dependencies were known to be past it.
	Early = watermark.Early
)

// Gate holds messages until their dependencies have committed past them. It is safe for concurrent use.
type Gate struct {
	rules       Config
	logger      watermill.LoggerAdapter
	tracker     *watermark.Tracker
	watch       *watermark.Watch
	copies      *recheck.Copies // It is nil if the gate makes none.
	copiesTopic string
	partitions  claim.Table
	ownHolds    judge.OwnHolds
	losses      start.Losses

	// ownsTracker means that the tracker was made for this gate alone, and is closed with it.
	ownsTracker bool
	closeOnce   sync.Once
	closeErr    error
}

// New returns a gate. The logger may be nil. With a Recheck, it writes copies with the tracker's brokers and login.
func New(config Config, logger watermill.LoggerAdapter) (*Gate, error) {
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("invalid gate config: %w", err)
	}
	kafka := config.Tracker.Config()
	return newGate(config, kafka.Brokers, kafka.OverwriteSaramaConfig, logger)
}

// newGate takes a valid config, and the brokers and the settings with which to write copies.
func newGate(config Config, brokers []string, settings *sarama.Config, logger watermill.LoggerAdapter) (*Gate, error) {
	logger = textlog.Wrap(logger)
	watch, err := config.Tracker.NewWatch(config.watchConfig(), logger)
	if err != nil {
		return nil, fmt.Errorf("cannot make a gate: %w", err)
	}
	if config.WaiverTopic != "" && config.WaiverTopic != config.Tracker.Config().WaiverTopic {
		return nil, errors.Join(fmt.Errorf("invalid gate config: WaiverTopic is %q, which the Tracker doesn't read: "+
			"set it in the tracker's watermark.Config", config.WaiverTopic), watch.Close())
	}
	g := &Gate{
		rules:   config.clone(),
		logger:  logger.With(watermill.LogFields{"gate": watch.Status().Name}),
		tracker: config.Tracker,
		watch:   watch,
	}
	if config.Recheck != nil {
		g.copiesTopic = config.Recheck.Topic
		g.copies, err = recheck.New(config.Tracker, config.watchConfig(), recheck.Config{
			Topic:    g.copiesTopic,
			Brokers:  slices.Clone(brokers),
			Sarama:   settings,
			Ungated:  g.rules.Ungated,
			OwnHolds: &g.ownHolds,
			Logger:   logger,
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("cannot make a gate: %w", err), watch.Close())
		}
	}
	return g, nil
}

// judges returns the maker of one subscription's or handler's judges.
func (g *Gate) judges() judge.Maker {
	judges := judge.Live(g.watch)
	if g.copies != nil {
		judges = g.copies.Around(judges)
	}
	return judge.WatchingResends(judges, &g.ownHolds)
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

// Close stops the readings that only this gate needed, and takes its topics out of its status. It
// closes the tracker if [Attach] made that. Close the gate's routers and subscribers first: a
// closed gate holds each message, waived or not. A second call does nothing.
func (g *Gate) Close() error {
	// A router closes its subscriber once for each handler, all at the same time.
	g.closeOnce.Do(func() {
		g.closeErr = g.watch.Close()
		if g.copies != nil {
			g.closeErr = errors.Join(g.closeErr, g.copies.Close())
		}
		if g.ownsTracker {
			g.closeErr = errors.Join(g.closeErr, g.tracker.Close())
		}
	})
	return g.closeErr
}

// errUncovered adds the gate's own way out to the error for a topic that no dependency applies to.
func errUncovered(err error) error {
	return fmt.Errorf("%w, or list the topic in Ungated to let it pass", err)
}
