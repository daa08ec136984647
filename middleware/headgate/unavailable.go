package headgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/middleware/internal/call"
)

// ErrUnavailable matches the error of [Unavailable].
var ErrUnavailable = errors.New("a dependency is unavailable")

// Unavailable tells the gate that a dependency has committed a message, but doesn't answer.
// A handler calls it with the message's context, and returns the error, which matches
// [ErrUnavailable] and the cause.
//
// The group then holds that partition as unavailable for a pause: 100 ms, doubling to 5 s. After it
// [Gate.Middleware] calls the handler again. With the gate's subscriber alone, the Nack brings the
// message back. A waiver or ReleaseStaleAfter lifts the hold like any other, so a handler should first
// ask whether its [Early] mark Lacks the group.
//
// If the context is from no gate, or its gate doesn't depend on the group, the
// error says so and matches only the cause.
func Unavailable(ctx context.Context, group string, cause error) error {
	if cause == nil {
		cause = errors.New("no cause was given")
	}
	if err := report(ctx, group, cause); err != nil {
		return fmt.Errorf("cannot report group %q as unavailable: %w: %w", group, err, cause)
	}
	return fmt.Errorf("%w: group %q: %w", ErrUnavailable, group, cause)
}

var errNoGate = errors.New("the context is not that of a message which a gate has let through")

// report tells a gate's middleware, or else the gate whose subscriber the message came from.
func report(ctx context.Context, group string, cause error) error {
	reported, refused := call.Report(ctx, group, cause)
	if reported {
		return nil
	}
	refused = cmp.Or(refused, errNoGate)
	gate, fromSubscriber := ctx.Value(subscriptionKey{}).(*Gate)
	if !fromSubscriber {
		return refused
	}
	p := gate.partitions.Of(ctx)
	if p == nil { // The topic is ungated, or its lease ended long ago.
		return refused
	}
	j, err := p.Judge(ctx)
	if err != nil {
		return err
	}
	offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
	return j.Unavailable(offset, group, cause)
}
