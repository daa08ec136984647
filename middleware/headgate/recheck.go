package headgate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// Recheck has each message that goes early handled again on fresh data.
//
// The gate publishes a copy of the message first, and holds the message while it
// can't. Subscribe a handler to Topic with the same gate's [Subscriber], which holds
// each copy until the dependencies are past the original. See [RecheckFromCtx].
type Recheck struct {
	// Publisher writes the copies to Kafka. It must use acks=all, which Watermill's doesn't
	// by default, and a marshaler that keeps metadata. The gate doesn't close it.
	Publisher message.Publisher

	// Topic takes the copies, and nothing else.
	Topic string
}

// recheckKey is the nil *watermark.Position, a key that headgatetest.RecheckContext can make too.
var recheckKey *watermark.Position

// RecheckFromCtx reports whether the message with this context is the copy of one that
// went early, and gives the original's position. Every dependency is past that.
func RecheckFromCtx(ctx context.Context) (watermark.Position, bool) {
	original, ok := ctx.Value(recheckKey).(watermark.Position)
	return original, ok
}

func (r Recheck) validate(gate Config) error {
	switch {
	case r.Publisher == nil:
		return errors.New("no publisher: set Publisher to one that uses acks=all")
	case slices.Contains(gate.Ungated, r.Topic):
		return fmt.Errorf("topic %q is in Ungated too, but copies have to wait: remove it there", r.Topic)
	case slices.ContainsFunc(gate.Dependencies, func(d watermark.Dependency) bool { return d.Topic == r.Topic }):
		return fmt.Errorf("topic %q is in Dependencies too, but a copy waits for those of its original: give copies a topic of their own", r.Topic)
	}
	// Only the topic's name can be at fault, and the cause is about that alone.
	return errors.Unwrap(watermark.Dependency{Topic: r.Topic, Group: "any"}.Validate())
}

// rechecks is what a gate with [Config.Recheck] has besides.
type rechecks struct {
	Recheck

	// watch holds the copies. It has the gate's dependencies, and lets nothing go early.
	watch  *watermark.Watch
	logger watermill.LoggerAdapter
}

func newRechecks(config Config, logger watermill.LoggerAdapter) (*rechecks, error) {
	if logger == nil {
		logger = watermill.NopLogger{}
	}
	strict := config.watchConfig()
	strict.Waived, strict.ReleaseStaleAfter, strict.IgnoreFleetWaivers = nil, 0, true
	watch, err := config.Tracker.NewWatch(strict, copiesLogger{logger})
	if err != nil {
		return nil, err
	}
	return &rechecks{*config.Recheck, watch, logger.With(watermill.LogFields{"gate": watch.Status().Name})}, nil
}

// reads reports whether the topic is the recheck topic. A nil r has none.
func (r *rechecks) reads(topic string) bool { return r != nil && r.Topic == topic }

// status leaves out what is about the live topics, or would count in their offsets.
func (r *rechecks) status() *Status {
	status := r.watch.Status()
	status.Backlogs, status.WaiverTopic = nil, nil
	return &status
}

// copiesLogger logs the holds of copies as information, in words of their own.
// They wait for the same outage as the live messages, whose lines are the alarm.
type copiesLogger struct{ watermill.LoggerAdapter }

func (l copiesLogger) Info(msg string, fields watermill.LogFields) {
	l.LoggerAdapter.Info("Recheck: "+msg, fields)
}

func (l copiesLogger) Error(msg string, err error, fields watermill.LogFields) {
	l.Info(msg, fields.Add(watermill.LogFields{"cause": fmt.Sprint(err)}))
}

func (l copiesLogger) With(fields watermill.LogFields) watermill.LoggerAdapter {
	return copiesLogger{l.LoggerAdapter.With(fields)}
}
