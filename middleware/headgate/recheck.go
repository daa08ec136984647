package headgate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/recheck"
	"github.com/headgate/headgate/watermark"
)

// Recheck has each message that goes early handled again on fresh data. One that a
// dependency has skipped gets no copy, since its data will never come.
//
// The gate publishes a copy of the message first, and holds the message while it
// can't. Subscribe a handler to Topic with the same gate's [Subscriber], which holds
// each copy until the dependencies are past the original. See [RecheckFromCtx].
type Recheck struct {
	// Publisher writes the copies to Kafka. It must use acks=all, which Watermill's doesn't
	// by default, and a marshaler that keeps metadata. The gate doesn't close it. For an original
	// that was compressed, it needs compression too, and a MaxMessageBytes above the uncompressed size.
	//
	// If it is nil, the package's [NewSubscriber] makes such a one. [New] needs it.
	Publisher message.Publisher

	// Topic takes the copies, and nothing else.
	Topic string
}

// RecheckFromCtx reports whether the message with this context is the copy of one that
// went early, and gives the original's position. Every dependency is past that. If
// one got there by skipping it, [EarlyFromCtx] says so.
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
