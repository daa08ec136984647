package headgate

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// attempt is the context of one call of the handler. It leads [Unavailable] to the judge.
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

// isInAttempt reports whether this judge has let the message with this context through already.
func isInAttempt(ctx context.Context, j judge.Judge) bool {
	for a := range attemptsIn(ctx) {
		if a.judge == j && !a.over.Load() {
			return true
		}
	}
	return false
}
