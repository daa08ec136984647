package headgate

import (
	"context"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// EarlyFromCtx reports whether the message with this context went early, by a waiver,
// by ReleaseStaleAfter or because a dependency skipped it, and which dependencies were behind it.
func EarlyFromCtx(ctx context.Context) (Early, bool) {
	return judge.EarlyFromCtx(ctx)
}
