// Package logging says in the log what the tracker and its watches are doing, and how often to say it.
// It reads the core's reports, twice a second. No release depends on it, and it can't import package watermark.
//
// A logger is the user's code, and may be slow. So each [Line] is made under the driver's lock, and written without it.
package logging

import (
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
)

const (
	// Every is how often the logs are asked for their lines.
	Every = 500 * time.Millisecond

	// A hold is long after longWait, or after longTrouble if its state isn't an ordinary one.
	longWait    = 10 * time.Second
	longTrouble = 2 * time.Second
	// A line is repeated at intervals that double, from firstRepeat to lastRepeat.
	firstRepeat = time.Minute
	lastRepeat  = 15 * time.Minute
)

// Line writes one line to a log. It must be called without the driver's lock.
type Line func()

func infoLine(logger watermill.LoggerAdapter, text string, fields watermill.LogFields) Line {
	return func() { logger.Info(text, fields) }
}

func errorLine(logger watermill.LoggerAdapter, text string, err error, fields watermill.LogFields) Line {
	return func() { logger.Error(text, err, fields) }
}

// repeater paces the lines on something that goes on. Its zero value has a line due at once.
type repeater struct {
	// state is what the latest line said, at loggedAt.
	state    string
	loggedAt time.Time
	// interval is how long after that the next line is due.
	interval time.Duration
}

// due reports whether it is time for a line, and if so takes it as written.
// A change of state brings the line forward, once the log has been quiet for longWait.
func (r *repeater) due(state string, now time.Time) bool {
	quiet := now.Sub(r.loggedAt)
	changed := state != r.state && quiet >= longWait
	if quiet < r.interval && !changed {
		return false
	}
	r.state = state
	r.loggedAt = now
	r.interval = min(max(2*r.interval, firstRepeat), lastRepeat)
	return true
}

// recipientFields says who a message is held for.
func recipientFields(msg *core.Message) watermill.LogFields {
	who := msg.Cursor.Recipient
	fields := watermill.LogFields(who.Fields).Copy()
	if who.ConsumerGroup != "" {
		fields["consumer_group"] = who.ConsumerGroup
	}
	if who.Handler != "" {
		fields["handler"] = who.Handler
	}
	return fields
}

// dependencyFields names a dependency. It cuts the name of a long chain short.
func dependencyFields(r *core.DependencyReport) watermill.LogFields {
	spec := r.Spec()
	return watermill.LogFields{"topic": spec.Topic, "dependency": fmt.Sprintf("%.300s", spec)}
}

func rounded(d time.Duration) string { return d.Round(100 * time.Millisecond).String() }
