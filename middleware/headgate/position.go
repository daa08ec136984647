package headgate

import (
	"context"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/call"
	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// handlePositioned takes a message whose position comes from Config.Position.
func (h *gatedHandler) handlePositioned(msg *message.Message, at watermark.Position) ([]*message.Message, error) {
	ctx := msg.Context()
	reader := judge.Reader{Topic: at.Topic, Partition: at.Partition, Handler: message.HandlerNameFromCtx(ctx)}
	if at.Partition < 0 || at.Offset < 0 {
		cause := fmt.Errorf("%w: Config.Position gave partition %d and offset %d, and neither can be negative", watermark.ErrHeld, at.Partition, at.Offset)
		return nil, h.gate.refuse(msg, refusal{reader, at.Offset, watermark.StateNotAttached, cause})
	}
	j, err := h.positioned.judge(reader)
	if err != nil {
		return nil, h.gate.refuse(msg, noDependency(reader, at.Offset, err))
	}
	return h.Handle(call.Message{Msg: msg, Offset: at.Offset, Judge: j, Source: positioned{msg}})
}

// positionedJudges are one handler's judges of such messages. No lease ends them, so they last as long as the gate.
type positionedJudges struct {
	mu       sync.Mutex
	newJudge judge.Maker
	byReader map[judge.Reader]judge.Judge
}

func newPositionedJudges(g *Gate) *positionedJudges {
	return &positionedJudges{newJudge: g.judges(), byReader: map[judge.Reader]judge.Judge{}}
}

func (p *positionedJudges) judge(r judge.Reader) (judge.Judge, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.byReader[r]; j != nil {
		return j, nil
	}
	j, err := p.newJudge(r)
	if err != nil {
		return nil, err
	}
	p.byReader[r] = j
	return j, nil
}

// positioned is the source of such a message. The gate knows nothing of its
// subscriber, so a wait ends with the message's context, and a Nack brings it back.
type positioned struct{ msg *message.Message }

func (positioned) Record() *sarama.ConsumerMessage { return nil }
func (positioned) BeginWait() bool                 { return true }
func (p positioned) Release() bool                 { return judge.IsAcked(p.msg) }

// Resend is false, since a wait ends at the deadline and can't overrun it.
func (positioned) Resend() bool { return false }

func (p positioned) GiveUp() {
	if call.IsFromRouter(p.msg.Context()) {
		p.msg.Nack()
	}
}

func (positioned) WhileOwned(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

func (positioned) WhileRead(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}
