package judge

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// redeliveringAfter is how long a message comes back before the status shows it.
const redeliveringAfter = 5 * time.Second

// WatchingResends makes judges that watch a message which comes back. They show it in
// holds if that goes on and its handler reports nothing, and tell their inner judge when it is over.
func WatchingResends(inner Maker, holds *OwnHolds) Maker {
	return func(r Reader) (Judge, error) {
		j, err := inner(r)
		if err != nil {
			return nil, err
		}
		return &resendWatcher{Judge: j, reader: r, holds: holds, offset: -1}, nil
	}
}

// resendWatcher knows only the latest message of its partition.
type resendWatcher struct {
	Judge

	reader Reader
	holds  *OwnHolds

	mu     sync.Mutex
	offset int64 // It is that of the latest message.
	// unacked is that message's latest delivery, unless that passed unseen or had been acked when it arrived.
	unacked *message.Message
	// stopWatching is set while a goroutine waits for its ack.
	stopWatching chan struct{}
	hold         *OwnHold // It is nil unless the message has come back with no report.
}

func (j *resendWatcher) Pass(offset int64) bool {
	j.mu.Lock()
	passed := offset != j.offset && j.hold == nil && j.stopWatching == nil && j.Judge.Pass(offset)
	if passed {
		j.offset = offset
		j.unacked = nil
	}
	j.mu.Unlock()
	return passed
}

func (j *resendWatcher) Arrive(msg *message.Message, record *sarama.ConsumerMessage, offset int64) (watermark.Delivery, bool) {
	j.mu.Lock()
	j.unwatch()
	j.unacked = nil
	if !IsAcked(msg) {
		j.unacked = msg
	}
	if offset == j.offset {
		j.cameBack()
	} else {
		j.offset = offset
		j.hide()
	}
	j.mu.Unlock()
	return j.Judge.Arrive(msg, record, offset)
}

func (j *resendWatcher) cameBack() {
	if j.hold == nil {
		j.hold = j.holds.New(j.reader, j.offset, watermark.StateRedelivering)
	}
	j.hold.cameBack()
	j.watch()
}

// watch waits for the ack of a message that is in trouble. No other message may follow to show that it is over.
func (j *resendWatcher) watch() {
	if j.unacked == nil || j.stopWatching != nil {
		return
	}
	msg := j.unacked
	stop := make(chan struct{})
	j.stopWatching = stop
	go func() {
		select {
		case <-msg.Acked():
			j.over(msg)
		case <-msg.Nacked():
		case <-stop:
		}
	}()
}

// over is called after a watched ack. It does nothing if another delivery has come since.
func (j *resendWatcher) over(msg *message.Message) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.unacked == msg {
		j.forget()
		j.Judge.Acked(j.offset)
	}
}

// Wait forgets a message that is given up, since the partition's next owner counts for itself.
func (j *resendWatcher) Wait(ctx context.Context, a *Arrival, beforeEarly func() error) (*watermark.Early, error) {
	early, err := j.Judge.Wait(ctx, a, beforeEarly)
	if err != nil {
		j.ifLatest(a.Offset, j.forget)
	}
	return early, err
}

func (j *resendWatcher) Unavailable(offset int64, group string, cause error) error {
	err := j.Judge.Unavailable(offset, group, cause)
	if err == nil {
		j.ifLatest(offset, j.hide)
		j.ifLatest(offset, j.watch)
	}
	return err
}

func (j *resendWatcher) Acked(offset int64) {
	j.ifLatest(offset, j.forget)
	j.Judge.Acked(offset)
}

func (j *resendWatcher) Close() {
	j.mu.Lock()
	j.offset = -1
	j.forget()
	j.mu.Unlock()
	j.Judge.Close()
}

func (j *resendWatcher) ifLatest(offset int64, f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if offset == j.offset {
		f()
	}
}

func (j *resendWatcher) forget() {
	j.hide()
	j.unwatch()
	j.unacked = nil
}

func (j *resendWatcher) unwatch() {
	if j.stopWatching != nil {
		close(j.stopWatching)
		j.stopWatching = nil
	}
}

func (j *resendWatcher) hide() {
	if j.hold != nil {
		j.hold.Hide()
		j.hold = nil
	}
}
