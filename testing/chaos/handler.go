package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// nackOneIn deliveries are refused, so that resends pass the gate too.
const nackOneIn = 10_000

// handler is a gated process's check of a message, as the manual has it.
type handler struct {
	group   group
	journal *journal
	apis    apis
	marked  atomic.Uint32 // Deliveries.
}

// outcomes are the events for the three ways in which a delivery can end.
type outcomes struct{ ack, nack, unanswered event }

// deliver calls each API that the message's mark doesn't name, and records what came of it.
func (h *handler) deliver(msg *message.Message, at watermark.Position, as outcomes) (err error) {
	e := entryFor(as.ack, h.group, msg.Payload, at.Partition, at.Offset)
	early, marked := headgate.EarlyFromCtx(msg.Context())
	for _, standing := range early.Behind {
		// A mark of unproven, as on an added partition, excuses nothing: every dependency here reads every record.
		if early.Lacks(standing.Dependency.Group) {
			e.marks |= dependencyNamed(standing.Dependency.Group).chain()
		}
	}
	if marked {
		h.marked.Add(1)
	}
	defer func() { h.journal.record(e) }()

	down := h.apis.down()
	for _, g := range h.group.calls() {
		switch {
		case early.Lacks(g.String()), down.has(g) && h.group.isControl():
			e.without = e.without.with(g)
		case down.has(g):
			e.event, e.without = as.unanswered, dependencySet(0).with(g)
			return headgate.Unavailable(msg.Context(), g.String(), errAPIDown)
		}
	}
	if rand.IntN(nackOneIn) == 0 {
		e.event, err = as.nack, errors.New("refused on purpose")
	}
	return err
}

// audit keeps recording the handler's count of marks, and then the gate's. Both die with the process.
func (h *handler) audit(ctx context.Context, status func() headgate.Status) {
	for sleep(ctx, 500*time.Millisecond) {
		e := entry{event: audited, group: h.group, payment: h.marked.Load()}
		e.offset = countEarly(status())
		if ctx.Err() == nil { // A gate that is closed shows no totals.
			h.journal.record(e)
		}
	}
}

// countEarly returns how many deliveries a gate has counted as early. A copy can be one, with a mark of unproven.
func countEarly(status headgate.Status) (n int64) {
	for _, t := range status.Totals {
		n += int64(t.EarlyWaived + t.EarlyStale + t.EarlySkipped + t.EarlyUnproven)
	}
	if status.Recheck != nil {
		n += countEarly(*status.Recheck)
	}
	return n
}
