package claim

import (
	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// Entry is a message in the gate's middleware. Its offset isn't committed until it has passed.
type Entry struct {
	*Partition

	msg    *message.Message
	offset int64
	// marked means that the offset was marked before the message came to the gate.
	marked bool
	// guarded means that the guard knows of the message.
	guarded bool
}

// Pass is the short way through the middleware, for a message that needs no wait and no guard. It returns the
// judge that has let the message through. If it returns nil it has noted nothing, and the caller goes on to Enter.
func (p *Partition) Pass(msg *message.Message, offset int64) judge.Judge {
	j := p.judge.Load()
	if j == nil || judge.IsAcked(msg) {
		return nil
	}
	if p.givenUp.any.Load() || p.lease.marking.Err() != nil {
		return nil
	}
	if !p.lease.guard.pass(*j, offset) {
		return nil
	}
	return *j
}

// Enter begins a message's time in the middleware. The caller must call Leave.
func (p *Partition) Enter(msg *message.Message, offset int64) *Entry {
	marked := p.lease.guard.enter(p, offset, judge.IsAcked(msg))
	return &Entry{Partition: p, msg: msg, offset: offset, marked: marked, guarded: true}
}

// Record returns the message's record, as [Partition.Record] does.
func (e *Entry) Record() *sarama.ConsumerMessage { return e.Partition.Record(e.offset) }

// Passed returns the entry of a message that took the short way, and is to be tried again.
func (p *Partition) Passed(msg *message.Message, offset int64) *Entry {
	return &Entry{Partition: p, msg: msg, offset: offset}
}

// Abandoned reports whether an earlier message was given up, or Watermill has stopped. This one is the next owner's then.
func (e *Entry) Abandoned() bool { return e.lease.marking.Err() != nil }

// BeginWait is called when the message can't pass at once. It reports whether it may wait.
// If it may not, its offset was marked already, and the claim starts again from there.
func (e *Entry) BeginWait() (mayWait bool) {
	p := e.Partition
	if !e.guarded {
		p.lease.guard.enter(p, e.offset, false)
		e.guarded = true
	}
	if e.marked {
		p.lease.guard.unmark(e.offset)
		p.restart(e.offset, errAckedFirst)
		return false
	}
	if judge.IsAcked(e.msg) && p.lease.guard.hasGroup() {
		p.showAcked(e.offset, errAckedFirst, judge.UntilRenewed)
	}
	return true
}

// Release is called as the message goes to the handler. It reports whether it was acked before that.
//
// The mark of a message that was acked first waits on until Leave, since the handler may report a dependency.
// Any other is free from now on, so that an ack inside the gate works as it does with no gate.
func (e *Entry) Release() (ackedFirst bool) {
	p := e.Partition
	if p.givenUp.passed(e.offset) {
		p.attachment.config.OwnHolds.Withdraw(p.Reader, watermark.StateAckedWhileHeld)
	}
	if judge.IsAcked(e.msg) {
		return true
	}
	e.Leave()
	return false
}

// GiveUp leaves the message to the partition's next owner. If that is this gate, the offset isn't committed unless it passes.
func (e *Entry) GiveUp() {
	if e.marked {
		e.lease.guard.unmark(e.offset)
	}
	e.givenUp.add(e.offset)
	e.Partition.GiveUp(e.msg)
}

// Resend has Watermill send the message again, and reports whether it will. An ack rules that out.
// So does an earlier Resend of this offset, or a message that always fails might never be dead-lettered.
func (e *Entry) Resend() bool {
	if judge.IsAcked(e.msg) || e.resent.Swap(e.offset) == e.offset {
		return false
	}
	e.givenUp.add(e.offset)
	return e.msg.Nack()
}

// Leave lets the offset be marked. A second call does nothing.
func (e *Entry) Leave() {
	if !e.guarded {
		return
	}
	e.guarded = false
	p := e.Partition
	if judge.IsAcked(e.msg) {
		p.attachment.config.OwnHolds.Expire(p.Reader, watermark.StateAckedWhileHeld)
	}
	p.lease.guard.leave(p)
}
