package headgate

import (
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// source is where a message in the middleware came from. For an attached
// subscriber it is a *claim.Entry, which documents the methods.
type source interface {
	Record() *sarama.ConsumerMessage
	WhileOwned(context.Context) (context.Context, context.CancelFunc)
	WhileRead(context.Context) (context.Context, context.CancelFunc)
	BeginWait() (mayWait bool)
	Pass() (ackedFirst bool)
	Resend() bool
	GiveUp()
}

// call is one call of the middleware: a message's wait, and the attempts of its handler.
type call struct {
	msg     *message.Message
	offset  int64
	judge   judge.Judge
	source  source
	handler *gatedHandler

	// deadline is that of the middleware outside the gate, or zero. timeLeft is what was left of it when the message came.
	deadline time.Time
	timeLeft time.Duration
	// allowance, if set, is the time that an attempt gets in place of timeLeft.
	allowance time.Duration
	// ackedFirst means that middleware outside the gate had acked the message before it passed.
	ackedFirst bool
}

// run takes whether the message has been judged already, by the gate's subscriber.
//
// A router starts each handler on a new, small stack, and growing that costs more
// than all the rest. So the path of a message that may pass has few and small frames.
func (c *call) run(judged bool) ([]*message.Message, error) {
	outer := c.msg.Context()
	if deadline, ok := outer.Deadline(); ok {
		c.deadline = deadline
		c.timeLeft = time.Until(deadline)
		c.handler.mostTimeLeft.note(c.timeLeft)
	}
	if !judged && !c.judge.Pass(c.offset) {
		return c.waitAndAttempt(outer)
	}
	produced, again, err := c.attempt(outer)
	if again {
		return c.waitAndAttempt(outer)
	}
	return produced, err
}

// waitAndAttempt judges the message before each attempt, until one ends with no report.
func (c *call) waitAndAttempt(outer context.Context) ([]*message.Message, error) {
	defer c.msg.SetContext(outer)
	for {
		c.msg.SetContext(outer)
		if err := c.wait(); err != nil {
			c.source.GiveUp()
			return nil, errOutsideRouter(outer, err)
		}
		ctx, cancel := c.withTimeLeft(c.msg.Context())
		overran := c.isPastDeadline()
		produced, again, err := c.attempt(ctx)
		overran = overran || (c.isPastDeadline() && ctx.Err() == nil)
		cancel()

		switch {
		case again:
		case err == nil:
			c.judge.Acked(c.offset)
			return produced, nil
		case overran && c.source.Resend():
			// The wait has used up the deadline, so a Retry outside the gate would give up at once.
			return nil, nil
		default:
			return produced, err
		}
	}
}

// wait returns once the message may go to the handler, and marks it if it goes early.
func (c *call) wait() error {
	record := c.source.Record()
	delivery, passed := c.judge.Arrive(c.msg, record, c.offset)
	if passed {
		return nil
	}
	if !c.source.BeginWait() {
		return context.Canceled
	}
	ctx, cancel := c.source.WhileOwned(c.msg.Context())
	defer cancel()
	arrival := judge.Arrival{Msg: c.msg, Record: record, Offset: c.offset, Delivery: delivery}
	return arrival.Await(ctx, c.judge)
}

// attempt calls the handler once. The second result says whether to call it again after a pause.
func (c *call) attempt(ctx context.Context) (produced []*message.Message, again bool, err error) {
	c.ackedFirst = c.source.Pass()
	a := &attempt{Context: ctx, judge: c.judge, offset: c.offset}
	defer a.over.Store(true)
	c.msg.SetContext(a)
	produced, err = c.handler.next(c.msg)
	if !a.reported.Load() {
		return produced, false, err
	}
	// An ack inside the gate has been marked, and the next message is on its way.
	if err != nil && (c.ackedFirst || !judge.IsAcked(c.msg)) {
		// This message may have come with too little time for any call, as at the end of a Retry.
		c.allowance = c.handler.mostTimeLeft.get()
		return nil, true, err
	}
	c.judge.Acked(c.offset)
	return produced, false, err
}
