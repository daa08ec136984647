package headgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// ErrUnavailable matches the error of [Unavailable]. Keep such a message out of a poison queue.
var ErrUnavailable = errors.New("a dependency is unavailable")

// Unavailable tells the gate that a dependency has committed a message, but doesn't answer.
// A handler calls it with the message's context, and returns the error, which matches
// [ErrUnavailable] and the cause.
//
// When the message comes back after its Nack, the group holds that partition as unavailable for
// a pause: 100 ms, doubling to 5 s. Then the next delivery is the try. A waiver or ReleaseStaleAfter
// lifts the hold like any other, so a handler should first ask whether its [Early] mark Lacks the group.
//
// If the context is from no gate, or its gate doesn't depend on the group, the
// error says so and matches only the cause.
func Unavailable(ctx context.Context, group string, cause error) error {
	if cause == nil {
		cause = errors.New("no cause was given")
	}
	var reported bool
	var refused error
	report := func(j judge.Judge, offset int64) {
		err := j.Unavailable(offset, group, cause)
		reported, refused = reported || err == nil, cmp.Or(refused, err)
	}
	id := messageIDOf(ctx)
	if s, ok := ctx.Value(subscriptionKey{}).(*subscription); ok {
		report(s.partition(id.partition), id.offset)
	}
	for key := range middlewareJudges.Range {
		if offset, ok := key.(*handlerJudge).handling(id); ok {
			report(key.(*handlerJudge), offset)
		}
	}
	if reported {
		return fmt.Errorf("%w: group %q: %w", ErrUnavailable, group, cause)
	}
	refused = cmp.Or(refused, errors.New("the context is not that of a message which a gate has let through"))
	return fmt.Errorf("cannot report group %q as unavailable: %w: %w", group, refused, cause)
}

// subscriptionKey leads from the context of a message to the subscription that it came from.
type subscriptionKey struct{}

// middlewareJudges is the set of every open *handlerJudge. The middleware has no way into
// a message's context that costs no allocation, so Unavailable looks for the message here.
var middlewareJudges sync.Map

// messageID is what a context says of its message. Handlers of two routers may have the same one at once,
// and so may two partitions on gochannel. Both get a report then, and it counts only for one that is Nacked.
type messageID struct {
	handler, topic string
	partition      int32
	offset         int64
}

func messageIDOf(ctx context.Context) messageID {
	partition, _ := kafka.MessagePartitionFromCtx(ctx)
	offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
	return messageID{message.HandlerNameFromCtx(ctx), message.SubscribeTopicFromCtx(ctx), partition, offset}
}

// handlerJudge is a judge in the middleware, and the message that it has let into the handler.
type handlerJudge struct {
	judge.Judge

	mu     sync.Mutex
	ctx    context.Context // Nil between messages.
	offset int64
}

func newHandlerJudge(j judge.Judge) *handlerJudge {
	h := &handlerJudge{Judge: j}
	middlewareJudges.Store(h, nil)
	return h
}

func (j *handlerJudge) Close() {
	middlewareJudges.Delete(j)
	j.Judge.Close()
}

func (j *handlerJudge) handle(h message.HandlerFunc, msg *message.Message, offset int64) ([]*message.Message, error) {
	j.mu.Lock()
	j.ctx, j.offset = msg.Context(), offset
	j.mu.Unlock()
	defer j.handled(offset)
	return h(msg)
}

func (j *handlerJudge) handled(offset int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.offset == offset {
		j.ctx = nil
	}
}

func (j *handlerJudge) handling(id messageID) (offset int64, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.offset, j.ctx != nil && messageIDOf(j.ctx) == id
}
