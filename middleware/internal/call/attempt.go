package call

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// Attempt is the context of one call of the handler. It leads a report to the judge.
// It is a context of its own kind, so that a message costs one allocation for it.
type Attempt struct {
	context.Context

	judge    judge.Judge
	offset   int64
	began    time.Time
	reported atomic.Bool
	// over means that the handler has returned. The context may stay on the message after that.
	over atomic.Bool
}

// Begin puts an attempt on the message, within ctx. The caller then calls the handler, and End.
func Begin(ctx context.Context, msg *message.Message, j judge.Judge, offset int64) *Attempt {
	a := &Attempt{Context: ctx, judge: j, offset: offset}
	a.began = time.Now()
	msg.SetContext(a)
	return a
}

// End is called when the handler has returned or panicked.
func (a *Attempt) End() { a.over.Store(true) }

// Reported reports whether the handler has told the gate of a dependency that doesn't answer.
func (a *Attempt) Reported() bool { return a.reported.Load() }

type attemptKey struct{}

// Value gives the attempt itself for this package's key.
func (a *Attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// attemptsIn yields the attempts that a context is within, from the innermost gate outwards.
func attemptsIn(ctx context.Context) iter.Seq[*Attempt] {
	return func(yield func(*Attempt) bool) {
		a, _ := ctx.Value(attemptKey{}).(*Attempt)
		for a != nil && yield(a) {
			a, _ = a.Context.Value(attemptKey{}).(*Attempt)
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
