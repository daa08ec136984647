package claim

import (
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// These are what the guard finds wrong with a router's middleware.
var (
	errAckedFirst = errors.New("middleware outside the gate acked the message before it could pass, as InstantAck does: " +
		"the gate puts that ack off until the handler has returned, so remove that middleware")
	errSwallowed = errors.New("the gate gave the message up, and when it came again middleware outside the gate acked it, " +
		"as Deduplicator does until its key expires: it is tried again until it reaches the gate")
	errCopySwallowed = errors.New("a copy was acked before it came to the gate, and is tried again until it does: either its handler " +
		"lacks gate.Middleware, or other middleware took it for a repeat, as Deduplicator does until its key expires")
	errNoMiddleware = errors.New("the topic's messages are acked, and none has come to the gate, so nothing holds them: " +
		"add router.AddMiddleware(gate.Middleware), or list the topic in Ungated")
)

const (
	// rejoinPatience is how long the status waits for a restarted claim to show the same trouble. The partition may have moved.
	rejoinPatience = 30 * time.Second
	// noMiddlewareAfter is how long a subscription with no group has to bring its first message to a gate.
	noMiddlewareAfter = 5 * time.Second
	// noMiddlewareShownFor is how long after its last message the status shows a topic that has no gate's middleware.
	noMiddlewareShownFor = 10 * time.Minute
)

// restartIfSwallowed takes an acked message, and whether it came to a gate. It restarts the claim if the message
// had to pass this gate and did not, and reports whether it has. Every copy has to, and so has a message that was given up.
func (p *Partition) restartIfSwallowed(offset int64, came bool) (swallowed bool) {
	isCopy := p.Reader.Topic == p.attachment.config.RecheckTopic
	switch {
	case isCopy && !came && !p.BySubscriber():
		p.givenUp.add(offset)
		p.restart(offset, errCopySwallowed)
	case p.givenUp.isDue(offset):
		p.restart(offset, errSwallowed)
	default:
		return false
	}
	return true
}

// restart says why an offset was not marked, and has its claim start again from there after a pause.
func (p *Partition) restart(offset int64, cause error) {
	pause := p.givenUp.nextPause()
	p.showAcked(offset, cause, pause+rejoinPatience)
	p.lease.restartAfter(pause)
}

func (p *Partition) showAcked(offset int64, cause error, lasts time.Duration) {
	c := p.attachment.config
	if c.OwnHolds.Renew(p.Reader, offset, watermark.StateAckedWhileHeld, cause.Error(), lasts) {
		c.Logger.Error("A message was acked before it had passed the gate", cause, p.Reader.Fields().Add(watermill.LogFields{"offset": offset}))
	}
}

// showNoMiddleware is called as messages go by, until one of their subscription has come to a gate.
func (p *Partition) showNoMiddleware(offset int64) {
	if !p.attachment.topics.isCovered(p.Reader.Topic) {
		return
	}
	c := p.attachment.config
	if c.OwnHolds.Renew(p.wholeTopic(), offset, watermark.StateNotAttached, errNoMiddleware.Error(), noMiddlewareShownFor) {
		c.Logger.Error("Messages are handled without passing the gate", errNoMiddleware, p.Reader.Fields())
	}
}

func (p *Partition) hideNoMiddleware() {
	p.attachment.config.OwnHolds.Withdraw(p.wholeTopic(), watermark.StateNotAttached)
}

// wholeTopic is the reader for trouble that all partitions have. It shows once, on partition 0.
func (p *Partition) wholeTopic() judge.Reader { return p.attachment.reader(p.Reader.Topic, 0) }
