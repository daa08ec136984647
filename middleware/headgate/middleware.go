package headgate

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/call"
	"github.com/headgate/headgate/middleware/internal/claim"
	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// Middleware holds each message before the handler. Add it last, to the router or to
// the gated handler alone. The message's subscriber must be attached: see [Attach].
//
// Middleware outside it sees one long call, and no error of the gate's. The wait doesn't use up a
// deadline, and a handler that reports a dependency as [Unavailable] is called again in place. At a
// rebalance or a shutdown the gate returns nil, and leaves the message unmarked for the next owner.
//
// Behind the gate's own [Subscriber], it adds only those calls in place.
func (g *Gate) Middleware(next message.HandlerFunc) message.HandlerFunc {
	// A router calls Middleware once for each handler.
	h := &gatedHandler{Handler: call.Handler{Next: next}, gate: g, positioned: newPositionedJudges(g)}
	return h.handle
}

// gatedHandler is one handler behind the gate.
type gatedHandler struct {
	call.Handler

	gate       *Gate
	positioned *positionedJudges
}

// handle finds out where a message comes from, and who judges it.
func (h *gatedHandler) handle(msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	topic := message.SubscribeTopicFromCtx(ctx)
	p := h.gate.partitions.Of(ctx)
	// A message may have the context of another, as when a handler passes that on through gochannel.
	if p == nil || (topic != p.Reader.Topic && topic != "") {
		return h.handleUnattached(msg, topic)
	}
	j, err := p.Judge(ctx)
	offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
	if err != nil {
		h.refuseUncovered(msg, p, offset, err)
		return nil, nil
	}
	// The gate's middleware is on the router and on the handler, or its subscriber has let an ack go ahead.
	if call.IsUnderWay(ctx, j) || (p.BySubscriber() && judge.IsAcked(msg)) {
		return h.Next(msg)
	}

	entry := p.Enter(msg, offset)
	defer entry.Leave()
	if entry.Abandoned() {
		entry.GiveUp()
		return nil, nil
	}
	return h.Handle(call.Message{Msg: msg, Offset: offset, Judge: j, Source: entry, Judged: p.BySubscriber()})
}

// handleUnattached takes a message whose subscriber the gate isn't attached to.
func (h *gatedHandler) handleUnattached(msg *message.Message, topic string) ([]*message.Message, error) {
	rules := &h.gate.rules
	var position watermark.Position
	var positioned bool
	// A copy's metadata would pass it off as its original.
	if rules.Position != nil && !h.gate.hasCopies(topic) {
		position, positioned = rules.Position(msg)
	}
	if positioned {
		topic = position.Topic
	}
	if slices.Contains(rules.Ungated, topic) {
		return h.Next(msg)
	}
	if !positioned {
		return nil, h.gate.refuse(msg, notAttached(msg, topic))
	}
	return h.handlePositioned(msg, position)
}

// refuseUncovered holds a message whose topic has no dependency, for as long as its partition is ours.
func (h *gatedHandler) refuseUncovered(msg *message.Message, p *claim.Partition, offset int64, cause error) {
	entry := p.Enter(msg, offset)
	defer entry.Leave()
	defer entry.GiveUp()
	if p.Revoked() {
		return
	}
	ctx, cancel := p.WhileOwned(context.Background())
	defer cancel()
	reader := p.Reader
	reader.Handler = message.HandlerNameFromCtx(msg.Context())
	h.gate.holdRefused(ctx, noDependency(reader, offset, cause))
}
