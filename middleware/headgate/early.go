package headgate

import (
	"context"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// EarlyFromCtx reports whether the message with this context went early, by a
// waiver or by ReleaseStaleAfter, and which dependencies were behind it.
func EarlyFromCtx(ctx context.Context) (Early, bool) {
	return judge.EarlyFromCtx(ctx)
}
