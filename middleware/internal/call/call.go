// Package call is one call of the gate's middleware: a message's wait, and the attempts of its handler.
// To middleware outside the gate, all of that is one call. Of ours it imports only judge.
package call

import (
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// Source is where a message in the middleware came from. For an attached subscriber it is a *claim.Entry.
type Source interface {
	// Record returns the message as Kafka gave it, or nil.
	Record() *sarama.ConsumerMessage
	// WhileOwned returns the context for a wait, and WhileRead that for a handler whose own has ended.
	WhileOwned(context.Context) (context.Context, context.CancelFunc)
	WhileRead(context.Context) (context.Context, context.CancelFunc)
	// BeginWait is called when the message can't pass at once. If it may not wait, it is given up.
	BeginWait() (mayWait bool)
	// Release is called as the message goes to the handler. It reports whether the message was acked before that.
	Release() (ackedFirst bool)
	// Resend has the subscriber send the message again, and reports whether it will.
	Resend() bool
	// GiveUp leaves the message uncommitted, to be delivered again.
	GiveUp()
}

// Handler is one handler behind the gate. It is safe for concurrent use.
type Handler struct {
	Next message.HandlerFunc

	// mostTimeLeft is the most that a message which waited or failed had left of its deadline when it came to the gate.
	mostTimeLeft longest
}

// Message is a message in the middleware.
type Message struct {
	Msg    *message.Message
	Offset int64
	Judge  judge.Judge
	Source Source
	// Judged means that the gate's subscriber has let it through, so its first attempt doesn't wait.
	Judged bool
}

// Handle calls the handler once the message may pass, and again after each report of a dependency.
// If the message is given up instead, a router gets no error.
func (h *Handler) Handle(m Message) ([]*message.Message, error) {
	outer := m.Msg.Context()
	c := h.newCall(m, outer, time.Now())
	if !m.Judged && !m.Judge.Pass(m.Offset) {
		return c.waitAndAttempt(outer)
	}
	produced, again, err := c.attempt(outer)
	if again {
		return c.waitAndAttempt(outer)
	}
	return produced, err
}

// Resume takes over from a first attempt that the caller made itself, and that failed or had a report.
func (h *Handler) Resume(first *Attempt, msg *message.Message, source Source, produced []*message.Message, err error) ([]*message.Message, error) {
	m := Message{Msg: msg, Offset: first.offset, Judge: first.judge, Source: source}
	c := h.newCall(m, first.Context, first.began)
	if c.isToBeRepeated(first, false, err) {
		return c.waitAndAttempt(first.Context)
	}
	return produced, err
}

// newCall takes the context that the message came to the gate with, and when it did.
func (h *Handler) newCall(m Message, outer context.Context, arrived time.Time) call {
	c := call{Message: m, handler: h}
	if deadline, ok := outer.Deadline(); ok {
		c.deadline = deadline
		c.timeLeft = deadline.Sub(arrived)
		h.mostTimeLeft.note(c.timeLeft)
	}
	return c
}

// IsFromRouter reports whether a router made the call that has this context. Any other caller may
// go by the result alone, and would take nil for success, so it gets the gate's errors.
func IsFromRouter(ctx context.Context) bool {
	return message.HandlerNameFromCtx(ctx) != "" || message.SubscribeTopicFromCtx(ctx) != ""
}

// call is the state of one call of Handle.
type call struct {
	Message

	handler *Handler
	// deadline is that of the middleware outside the gate, or zero. timeLeft is what was left of it when the message came.
	deadline time.Time
	timeLeft time.Duration
	// allowance, if set, is the time that an attempt gets in place of timeLeft.
	allowance time.Duration
}

// waitAndAttempt judges the message before each attempt, until one ends with no report.
func (c *call) waitAndAttempt(outer context.Context) ([]*message.Message, error) {
	for {
		c.Msg.SetContext(outer)
		if err := c.wait(); err != nil {
			c.Source.GiveUp()
			if IsFromRouter(outer) {
				return nil, nil
			}
			return nil, err
		}
		ctx, cancel := c.withTimeLeft(c.Msg.Context())
		// The wait is to blame if the outer deadline passes while the handler still has time.
		overran := c.isPastDeadline()
		produced, again, err := c.attempt(ctx)
		overran = overran || (c.isPastDeadline() && ctx.Err() == nil)
		cancel()
		// Middleware outside may go on with the message's context, so it gets its own back if this one has ended or
		// it may try again. Otherwise the message is left alone, since the handler may have passed it to a goroutine.
		if err != nil || ctx.Err() != nil {
			c.Msg.SetContext(outer)
		}

		switch {
		case again:
			continue
		case err == nil:
			c.Judge.Acked(c.Offset)
			return produced, nil
		case overran && c.Source.Resend():
			// The wait has used up the deadline, so a Retry outside the gate would give up at once.
			return nil, nil
		default:
			return produced, err
		}
	}
}

// wait returns once the message may go to the handler, and marks it if it goes early.
func (c *call) wait() error {
	record := c.Source.Record()
	delivery, passed := c.Judge.Arrive(c.Msg, record, c.Offset)
	if passed {
		return nil
	}
	if !c.Source.BeginWait() {
		return context.Canceled
	}
	ctx, cancel := c.Source.WhileOwned(c.Msg.Context())
	defer cancel()
	arrival := judge.Arrival{Msg: c.Msg, Record: record, Offset: c.Offset, Delivery: delivery}
	return arrival.Await(ctx, c.Judge)
}

// attempt calls the handler once. The second result says whether to call it again after a pause.
func (c *call) attempt(ctx context.Context) (produced []*message.Message, again bool, err error) {
	ackedFirst := c.Source.Release()
	a := Begin(ctx, c.Msg, c.Judge, c.Offset)
	defer a.End()
	produced, err = c.handler.Next(c.Msg)
	return produced, c.isToBeRepeated(a, ackedFirst, err), err
}

// isToBeRepeated reports whether an attempt failed after a report. If a report came to nothing, it tells the judge.
func (c *call) isToBeRepeated(a *Attempt, ackedFirst bool, err error) bool {
	if !a.Reported() {
		return false
	}
	// An ack inside the gate has been marked, and the next message is on its way.
	ackedInside := !ackedFirst && judge.IsAcked(c.Msg)
	if err == nil || ackedInside {
		c.Judge.Acked(c.Offset)
		return false
	}
	// This message may have come with too little time for any call, as at the end of a Retry.
	c.allowance = c.handler.mostTimeLeft.get()
	return true
}
