package headgate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/headgate/headgate/middleware/internal/recheck"
	"github.com/headgate/headgate/watermark"
)

// Recheck has each message that goes early handled again on fresh data. One that a
// dependency has skipped gets no copy, since its data will never come.
//
// The gate first writes a copy of the message's Kafka record, with a producer of its own, and
// holds the message while it can't. Give Topic a handler behind the same gate, which holds each copy
// until the dependencies and the service's own group are past the original. See [RecheckFromCtx].
type Recheck struct {
	// Topic takes the copies, and nothing else. It must exist, and must not be compacted.
	Topic string
}

// RecheckFromCtx reports whether the message with this context is the copy of one that
// went early, and gives the original's position. Every dependency is past that. If
// one got there by skipping it, [EarlyFromCtx] says so.
//
// A copy comes after later messages. Compare positions, so that its result never replaces theirs.
func RecheckFromCtx(ctx context.Context) (watermark.Position, bool) {
	return recheck.OriginalFromCtx(ctx)
}

func (r Recheck) validate(gate Config) error {
	switch {
	case slices.Contains(gate.Ungated, r.Topic):
		return fmt.Errorf("topic %q is in Ungated too, but copies have to wait: remove it there", r.Topic)
	case slices.ContainsFunc(gate.Dependencies, func(d watermark.Dependency) bool { return d.Topic == r.Topic }):
		return fmt.Errorf("topic %q is in Dependencies too, but a copy waits for those of its original: give copies a topic of their own", r.Topic)
	}
	// Only the topic's name can be at fault, and the cause is about that alone.
	return errors.Unwrap(watermark.Dependency{Topic: r.Topic, Group: "any"}.Validate())
}
