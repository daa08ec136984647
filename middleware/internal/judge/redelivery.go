package judge

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// redeliveringAfter is how long a message comes back before the status shows it.
const redeliveringAfter = 5 * time.Second

// Following makes judges that follow a message which comes back after a Nack. They show it in
// holds if that goes on and its handler reports nothing, and tell their inner judge when it is over.
func Following(inner Maker, holds *OwnHolds) Maker {
	return func(r Reader) (Judge, error) {
		j, err := inner(r)
		if err != nil {
			return nil, err
		}
		return &following{Judge: j, reader: r, holds: holds, offset: -1}, nil
	}
}

type following struct {
	Judge

	reader Reader
	holds  *OwnHolds

	mu       sync.Mutex
	offset   int64            // Of the latest message.
	back     *message.Message // Its latest delivery, unless that was its first.
	unfollow func() bool      // Set with back.
	hold     *OwnHold         // Nil unless it has come back with no report.
}

func (j *following) Pass(offset int64) bool {
	j.mu.Lock()
	passed := offset != j.offset && j.back == nil && j.Judge.Pass(offset)
	if passed {
		j.offset = offset
	}
	j.mu.Unlock()
	return passed
}

func (j *following) Arrive(msg *message.Message, offset int64) (watermark.Delivery, bool) {
	j.mu.Lock()
	if offset == j.offset {
		j.cameBack(msg)
	} else if j.offset = offset; j.back != nil {
		j.forget()
	}
	j.mu.Unlock()
	return j.Judge.Arrive(msg, offset)
}

func (j *following) cameBack(msg *message.Message) {
	if j.hold == nil {
		j.hold = j.holds.New(j.reader, j.offset, watermark.StateRedelivering)
	}
	j.hold.cameBack()
	if j.back != nil {
		j.unfollow()
	}
	// Watermill ends a message's context after its ack, or when the subscription ends.
	// A Timeout outside the gate ends it after each delivery, and the message may yet come back.
	j.back, j.unfollow = msg, context.AfterFunc(msg.Context(), func() {
		select {
		case <-msg.Acked():
			j.over(msg)
		default:
			time.AfterFunc(redeliveringAfter, func() { j.over(msg) })
		}
	})
}

// over does nothing if another delivery has followed.
func (j *following) over(msg *message.Message) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.back == msg {
		j.forget()
		j.Judge.Acked(j.offset)
	}
}

// Wait doesn't count a delivery that never reached the handler.
func (j *following) Wait(ctx context.Context, a *Arrival, beforeEarly func() error) (*watermark.Early, error) {
	early, err := j.Judge.Wait(ctx, a, beforeEarly)
	if err != nil {
		j.ifLatest(a.Offset, j.hide)
	}
	return early, err
}

func (j *following) Unavailable(offset int64, group string, cause error) error {
	err := j.Judge.Unavailable(offset, group, cause)
	if err == nil {
		j.ifLatest(offset, j.hide)
	}
	return err
}

func (j *following) Acked(offset int64) {
	j.ifLatest(offset, j.forget)
	j.Judge.Acked(offset)
}

func (j *following) Close() {
	j.mu.Lock()
	j.offset = -1
	j.forget()
	j.mu.Unlock()
	j.Judge.Close()
}

func (j *following) ifLatest(offset int64, f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if offset == j.offset {
		f()
	}
}

func (j *following) forget() {
	if j.hide(); j.back != nil {
		j.unfollow()
		j.back, j.unfollow = nil, nil
	}
}

func (j *following) hide() {
	if j.hold != nil {
		j.hold.Hide()
		j.hold = nil
	}
}
