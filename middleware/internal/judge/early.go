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

// marksKey leads to each gate's own mark, in the order in which the message passed them.
type marksKey struct{}

// mark is what one gate's judge has said of a message.
type mark struct {
	by    Judge
	early watermark.Early
}

// withMark replaces a judge's mark, or with nil takes it away. The marks of other gates stay.
func withMark(ctx context.Context, by Judge, early *watermark.Early) context.Context {
	before, _ := ctx.Value(marksKey{}).([]mark)
	if early == nil && len(before) == 0 {
		return ctx
	}
	marks := slices.DeleteFunc(slices.Clone(before), func(m mark) bool { return m.by == by })
	if early != nil {
		marks = append(marks, mark{by, *early})
	}
	ctx = context.WithValue(ctx, marksKey{}, marks)
	if len(marks) == 0 {
		return context.WithValue(ctx, earlyKey, nil)
	}
	return context.WithValue(ctx, earlyKey, combine(marks))
}

// reasons is in the order in which they count, where the marks of several gates differ.
var reasons = []watermark.EarlyReason{watermark.EarlyStale, watermark.EarlyWaived, watermark.EarlySkipped, watermark.EarlyUnproven}

// combine makes one mark of several. The latest gate's dependencies come first.
func combine(marks []mark) watermark.Early {
	all := marks[0].early
	for _, m := range marks[1:] {
		all.Behind = slices.Concat(m.early.Behind, all.Behind)
		if slices.Index(reasons, m.early.Reason) < slices.Index(reasons, all.Reason) {
			all.Reason = m.early.Reason
		}
	}
	return all
}
