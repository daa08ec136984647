package headgate

import (
	"context"
	"slices"

	"github.com/headgate/headgate/watermark"
)

// earlyKey is the nil *Early, a key that headgatetest.EarlyContext can make too.
var earlyKey *Early

// EarlyFromCtx reports whether the message with this context went early, by a
// waiver or by ReleaseStaleAfter, and which dependencies were behind it.
func EarlyFromCtx(ctx context.Context) (Early, bool) {
	early, ok := ctx.Value(earlyKey).(Early)
	return early, ok
}

// withEarly adds to what an earlier gate has marked.
func withEarly(ctx context.Context, early Early) context.Context {
	if before, ok := EarlyFromCtx(ctx); ok {
		early.Behind = slices.Concat(early.Behind, before.Behind)
		if before.Reason == watermark.EarlyStale {
			early.Reason = before.Reason
		}
	}
	return context.WithValue(ctx, earlyKey, early)
}
