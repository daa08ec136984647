package headgate

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// judge decides when the messages of one partition may pass. A subscription gives it one message at a time.
type judge interface {
	// arrive reports whether the message may pass at once.
	arrive(msg *message.Message, offset int64) (watermark.Delivery, bool)
	// wait follows arrive, as [watermark.Delivery.Wait] does.
	wait(ctx context.Context, delivery *watermark.Delivery, msg *message.Message, offset int64) (*Early, error)
	// replaced closes if the partition's topic is found to be a new one.
	replaced() <-chan struct{}
	// close may be called again.
	close()
}

// liveJudge judges a message by its own position.
type liveJudge struct {
	*copier

	cursor *watermark.Cursor
}

func (j *liveJudge) arrive(_ *message.Message, offset int64) (watermark.Delivery, bool) {
	return j.cursor.Arrive(offset)
}

func (j *liveJudge) replaced() <-chan struct{} { return j.cursor.Replaced() }
func (j *liveJudge) close()                    { j.cursor.Close() }
