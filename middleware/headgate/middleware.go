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

// handle is all that a message goes through if it may pass at once, as nearly every one of a backlog may.
//
// A router starts each handler on a new, small stack, and growing that costs more than
// all the rest. So this path has few and small frames, and every other is a call away.
func (h *gatedHandler) handle(msg *message.Message) ([]*message.Message, error) {
	p, offset := h.locate(msg)
	if p == nil {
		return h.handleUnattached(msg)
	}
	j := p.Pass(msg, offset)
	if j == nil {
		return h.handleAttached(msg, p, offset)
	}
	first := call.Begin(msg.Context(), msg, j, offset)
	defer first.End()
	produced, err := h.Next(msg)
	if err == nil && !first.Reported() {
		return produced, nil
	}
	entry := p.Passed(msg, offset)
	defer entry.Leave()
	return h.Resume(first, msg, entry, produced, err)
}

// locate returns a message's partition and offset. The partition is nil if the gate isn't attached to its subscriber.
func (h *gatedHandler) locate(msg *message.Message) (*claim.Partition, int64) {
	ctx := msg.Context()
	p := h.gate.partitions.Of(ctx)
	if p == nil {
		return nil, 0
	}
	// A message may have the context of another, as when a handler passes that on through gochannel.
	if topic := message.SubscribeTopicFromCtx(ctx); topic != p.Reader.Topic && topic != "" {
		return nil, 0
	}
	offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
	return p, offset
}

// handleAttached takes a message of an attached subscriber that may have to wait.
func (h *gatedHandler) handleAttached(msg *message.Message, p *claim.Partition, offset int64) ([]*message.Message, error) {
	ctx := msg.Context()
	j, err := p.Judge(ctx)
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
func (h *gatedHandler) handleUnattached(msg *message.Message) ([]*message.Message, error) {
	topic := message.SubscribeTopicFromCtx(msg.Context())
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
