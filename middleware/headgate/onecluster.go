package headgate

import (
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/owngroup"
	"github.com/headgate/headgate/watermark"
)

// wrongCluster tells the status and the log while a subscription's addresses lead
// to another cluster than the tracker's. Its partitions are not known then, so it shows on partition 0.
type wrongCluster struct {
	subscription *subscription
	hold         *ownHold

	mu           sync.Mutex
	shown, ended bool
}

// checked takes the outcome of the check before each of sarama's connections.
func (w *wrongCluster) checked(err error) {
	wrong, isWrong := errors.AsType[*owngroup.WrongClusterError](err)
	s := w.subscription
	w.mu.Lock()
	news := isWrong && !w.shown && !w.ended
	if news {
		w.shown = true
		w.hold.set(s.ownHold(0, -1, watermark.StateWrongCluster, wrong.Error()))
	} else if err == nil {
		w.shown = false
		w.hold.end()
	}
	w.mu.Unlock()
	if news {
		s.logger.Error("Not using a broker of another cluster", wrong, watermill.LogFields{"topic": s.topic, "consumer_group": s.config.ConsumerGroup})
	}
}

// end is final, since sarama may still be dialling when the subscription has ended.
func (w *wrongCluster) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	w.hold.end()
}
