// Package recheck has each message that goes early handled again on fresh data. It decides
// what a copy is, that a message goes early only once it has one, and when a copy may pass.
// Of ours it imports watermark, kafkaconn, judge, hook and retry.
package recheck

import (
	"context"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// Config is what a gate gives its copies.
type Config struct {
	Publisher message.Publisher
	Topic     string
	Ungated   []string
	OwnHolds  *judge.OwnHolds
	Logger    watermill.LoggerAdapter
}

// Copies writes and holds one gate's copies.
type Copies struct {
	config Config
	watch  *watermark.Watch // It has the gate's dependencies, and nothing waives them.
}

// New takes the config of the gate's own watch.
func New(tracker *watermark.Tracker, live watermark.WatchConfig, config Config) (*Copies, error) {
	strict := live
	strict.Waived, strict.ReleaseStaleAfter, strict.IgnoreFleetWaivers = nil, 0, true
	strict.CopyTopic = config.Topic // A copy lasts as long as that keeps it.
	watch, err := tracker.NewWatch(strict, copiesLogger{config.Logger})
	if err != nil {
		return nil, err
	}
	config.Logger = config.Logger.With(watermill.LogFields{"gate": watch.Status().Name})
	return &Copies{config, watch}, nil
}

// Around makes live's judges publish a copy of each message that goes early, and judges the recheck topic in its place.
func (c *Copies) Around(live judge.Maker) judge.Maker {
	// These outlast a rebalance, so that a message which comes back isn't copied again.
	copiers := map[judge.Reader]*copier{}
	return func(r judge.Reader) (judge.Judge, error) {
		if r.Topic == c.config.Topic {
			return &copyJudge{copies: c, reader: r, cursors: map[origin]*watermark.Cursor{}}, nil
		}
		j, err := live(r)
		if err != nil {
			return nil, err
		}
		if copiers[r] == nil {
			copiers[r] = &copier{config: c.config, reader: r}
		}
		return copyingJudge{j, copiers[r]}, nil
	}
}

// AddTo adds the copies to the gate's status, which must have its own holds and losses already.
func (c *Copies) AddTo(status *watermark.Status) {
	status.Recheck = new(c.watch.Status())
	// These are about the live topics, or would count in their offsets.
	status.Recheck.Backlogs, status.Recheck.WaiverTopic = nil, nil
	isCopies := func(l watermark.Lost) bool { return l.Topic == c.config.Topic }
	for _, l := range status.Lost {
		if isCopies(l) {
			status.Recheck.Lost = append(status.Recheck.Lost, l)
		}
	}
	status.Lost = slices.DeleteFunc(status.Lost, isCopies)
	holdBacklogs(status.Backlogs, status.OwnHolds)
}

// holdBacklogs counts a message that awaits its copy as held, with all behind it.
// The watch takes it for released, but more instances would not help.
func holdBacklogs(backlogs []watermark.Backlog, holds []watermark.OwnHold) {
	awaiting := map[judge.Reader]bool{}
	for _, h := range holds {
		if h.State == watermark.StateAwaitingCopy {
			awaiting[judge.Reader{Topic: h.Topic, Partition: h.Partition, ConsumerGroup: h.Held.ConsumerGroup, Handler: h.Held.Handler}] = true
		}
	}
	for i, b := range backlogs {
		if awaiting[judge.Reader{Topic: b.Topic, Partition: b.Partition, ConsumerGroup: b.ConsumerGroup, Handler: b.Handler}] {
			backlogs[i].Releasable, backlogs[i].Held = 0, 1+b.Releasable+b.Held
		}
	}
}

// Close holds every copy from now on.
func (c *Copies) Close() error { return c.watch.Close() }

// originalKey is the nil *watermark.Position, a key that headgatetest.RecheckContext can make too.
var originalKey *watermark.Position

// OriginalFromCtx returns the position of a copy's original.
func OriginalFromCtx(ctx context.Context) (watermark.Position, bool) {
	original, ok := ctx.Value(originalKey).(watermark.Position)
	return original, ok
}

// copiesLogger logs the holds of copies as information, in words of their own.
// They wait for the same outage as the live messages, whose lines are the alarm.
// A check that may never be made in full is news, and stays an error.
type copiesLogger struct{ watermill.LoggerAdapter }

func (l copiesLogger) Info(msg string, fields watermill.LogFields) {
	l.LoggerAdapter.Info("Recheck: "+msg, fields)
}

func (l copiesLogger) Error(msg string, err error, fields watermill.LogFields) {
	if msg == "Retention may delete held messages" || msg == "Releasing messages that a dependency skipped" {
		l.LoggerAdapter.Error("Recheck: "+msg, err, fields)
		return
	}
	l.Info(msg, fields.Add(watermill.LogFields{"cause": fmt.Sprint(err)}))
}

func (l copiesLogger) With(fields watermill.LogFields) watermill.LoggerAdapter {
	return copiesLogger{l.LoggerAdapter.With(fields)}
}
