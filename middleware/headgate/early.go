package headgate

import (
	"context"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// EarlyFromCtx reports whether the message with this context is marked as early, and gives the
// reason and the dependencies. Ask [watermark.Early.Lacks] before you call one of them.
func EarlyFromCtx(ctx context.Context) (Early, bool) {
	return judge.EarlyFromCtx(ctx)
}
