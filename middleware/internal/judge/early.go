package judge

import (
	"context"
	"slices"

	"github.com/headgate/headgate/watermark"
)

// earlyKey is the nil *watermark.Early, a key that headgatetest.EarlyContext can make too.
var earlyKey *watermark.Early

// EarlyFromCtx returns the mark of a message that went early.
func EarlyFromCtx(ctx context.Context) (watermark.Early, bool) {
	early, ok := ctx.Value(earlyKey).(watermark.Early)
	return early, ok
}

// withEarly adds to what an earlier gate has marked. Stale comes before waived, and that before skipped.
func withEarly(ctx context.Context, early watermark.Early) context.Context {
	if before, ok := EarlyFromCtx(ctx); ok {
		early.Behind = slices.Concat(early.Behind, before.Behind)
		if before.Reason == watermark.EarlyStale || early.Reason == watermark.EarlySkipped {
			early.Reason = before.Reason
		}
	}
	return context.WithValue(ctx, earlyKey, early)
}
