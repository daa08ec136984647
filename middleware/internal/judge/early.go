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

// precedence has the reasons in the order in which they count, where two gates mark one message.
var precedence = []watermark.EarlyReason{watermark.EarlyStale, watermark.EarlyWaived, watermark.EarlySkipped, watermark.EarlyUnproven}

// withEarly adds to what an earlier gate has marked.
func withEarly(ctx context.Context, early watermark.Early) context.Context {
	if before, ok := EarlyFromCtx(ctx); ok {
		early.Behind = slices.Concat(early.Behind, before.Behind)
		if slices.Index(precedence, before.Reason) < slices.Index(precedence, early.Reason) {
			early.Reason = before.Reason
		}
	}
	return context.WithValue(ctx, earlyKey, early)
}
