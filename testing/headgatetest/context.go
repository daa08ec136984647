package headgatetest

import (
	"context"

	"github.com/headgate/headgate/watermark"
)

// EarlyContext returns the context of a message that went early with the given
// groups behind it, for a handler's unit test. headgate.EarlyFromCtx reads it.
// Each group stands as a direct dependency with no topic and no offsets.
func EarlyContext(ctx context.Context, reason watermark.EarlyReason, group string, more ...string) context.Context {
	early := watermark.Early{Reason: reason}
	for _, name := range append([]string{group}, more...) {
		early.Behind = append(early.Behind, watermark.Standing{
			Dependency: watermark.Dependency{Group: name}, Stage: watermark.Stage{Group: name},
			State: watermark.StateBehind, Waived: reason == watermark.EarlyWaived,
			Watermark: -1, Committed: -1, Needed: -1, End: -1,
		})
	}
	var key *watermark.Early // The gate's own.
	return context.WithValue(ctx, key, early)
}

// RecheckContext returns the context of a copy whose original lay at the given
// position, for a handler's unit test. headgate.RecheckFromCtx reads it.
func RecheckContext(ctx context.Context, original watermark.Position) context.Context {
	var key *watermark.Position // The gate's own.
	return context.WithValue(ctx, key, original)
}
