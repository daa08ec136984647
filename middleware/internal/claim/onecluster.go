package claim

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// wrongCluster tells the status and the log while a subscription's addresses lead
// to another cluster than the tracker's. Its partitions are not known then, so it shows on partition 0.
type wrongCluster struct {
	attachment *Attachment

	mu    sync.Mutex
	hold  *judge.OwnHold // It is nil unless it is shown.
	ended bool
}

// CheckCluster fails if the subscriber's brokers are of another cluster than the tracker's.
// If they don't answer it passes, since each later connection is checked too.
func (a *Attachment) CheckCluster(ctx context.Context) error {
	client, err := a.newClient()
	if err != nil {
		return err
	}
	defer client.Disconnect()
	if wrong, ok := errors.AsType[*kafkaconn.WrongClusterError](client.Ping(ctx)); ok {
		return explain(wrong)
	}
	return nil
}

// Explain puts an error of Watermill's Subscribe into the gate's words, if it is due to another cluster.
func Explain(err error) error {
	if wrong, ok := errors.AsType[*kafkaconn.WrongClusterError](err); ok {
		return explain(wrong)
	}
	return err
}

// checked takes the outcome of the check before each of sarama's connections.
func (w *wrongCluster) checked(err error) {
	wrong, isWrong := errors.AsType[*kafkaconn.WrongClusterError](err)
	c := w.attachment.config
	reader := w.attachment.reader(w.attachment.topics.latestName(), 0)
	w.mu.Lock()
	news := isWrong && w.hold == nil && !w.ended
	if news {
		w.hold = c.OwnHolds.New(reader, -1, watermark.StateWrongCluster)
		w.hold.Show(explain(wrong).Error())
	} else if err == nil {
		w.hide()
	}
	w.mu.Unlock()
	if news {
		c.Logger.Error("Not using a broker of another cluster", explain(wrong), watermill.LogFields{"topic": reader.Topic, "consumer_group": reader.ConsumerGroup})
	}
}

// end is final, since sarama may still be dialling when the subscription has ended.
func (w *wrongCluster) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	w.hide()
}

func (w *wrongCluster) hide() {
	if w.hold != nil {
		w.hold.Hide()
		w.hold = nil
	}
}

func explain(wrong *kafkaconn.WrongClusterError) error {
	return fmt.Errorf("the subscriber's broker %s is of cluster %q, but the tracker reads cluster %q, whose offsets say nothing of it: "+
		"give both the same brokers", wrong.Addr, wrong.Found, wrong.Wanted)
}
