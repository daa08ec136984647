package call

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// attempt is the context of one call of the handler. It leads a report to the judge.
// It is a context of its own kind, so that a message costs one allocation for it.
type attempt struct {
	context.Context

	judge    judge.Judge
	offset   int64
	reported atomic.Bool
	// over means that the handler has returned. The context may stay on the message after that.
	over atomic.Bool
}

type attemptKey struct{}

func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// attemptsIn yields the attempts that a context is within, from the innermost gate outwards.
func attemptsIn(ctx context.Context) iter.Seq[*attempt] {
	return func(yield func(*attempt) bool) {
		a, _ := ctx.Value(attemptKey{}).(*attempt)
		for a != nil && yield(a) {
			a, _ = a.Context.Value(attemptKey{}).(*attempt)
		}
	}
}

// Report tells the innermost gate that depends on a group that this doesn't answer, and so has the
// handler called again. If no gate of the context does, refused says why, or is nil if there is no gate.
func Report(ctx context.Context, group string, cause error) (reported bool, refused error) {
	for a := range attemptsIn(ctx) {
		refused = a.judge.Unavailable(a.offset, group, cause)
		if refused == nil {
			a.reported.Store(true)
			return true, nil
		}
	}
	return false, refused
}

// IsUnderWay reports whether this judge has let the message with this context through already.
func IsUnderWay(ctx context.Context, j judge.Judge) bool {
	for a := range attemptsIn(ctx) {
		if a.judge == j && !a.over.Load() {
			return true
		}
	}
	return false
}
