package claim

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
)

// longestPause is the most time between two attempts at reading a record, or at resuming a partition.
const longestPause = 10 * time.Second

// unmarshaler holds a record that the user's Unmarshaler fails on. Given the error, Watermill
// would leave the group and join it again for ever, which stops the other partitions too.
type unmarshaler struct{ attachment *Attachment }

func (u unmarshaler) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	a := u.attachment
	p := a.config.Table.tagged(tagOf(record.Timestamp))
	// The topic is ungated, or the gate was attached twice and the other attachment has the partition.
	if p == nil || p.attachment != a {
		return a.subscriber.Unmarshaler.Unmarshal(record)
	}
	if a.config.RecheckTopic != "" {
		p.record.Store(cloneRecord(record))
	}
	if !p.lease.guard.hasGroup() && !p.BySubscriber() {
		p.lease.guard.expect(p, record.Offset)
	}
	original := *record // An Unmarshaler may change the record, as when it strips a frame.
	msg, err := a.unmarshal(record)
	if err == nil {
		return msg, nil
	}
	return a.holdUnreadable(p.lease.owned, original)
}

func (a *Attachment) unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	if a.config.Unmarshal != nil {
		return a.config.Unmarshal(record, a.subscriber.Unmarshaler)
	}
	return a.subscriber.Unmarshaler.Unmarshal(record)
}

// holdUnreadable tries a record until it can be read, since the cause may be a schema registry that is down.
// It fails only when ctx has ended. Watermill then ends the claim, and marks nothing.
func (a *Attachment) holdUnreadable(ctx context.Context, record sarama.ConsumerMessage) (*message.Message, error) {
	reader := a.reader(record.Topic, record.Partition)
	hold := a.config.OwnHolds.New(reader, record.Offset, watermark.StateUnreadable)
	defer hold.Hide()

	var msg *message.Message
	attempt := func() (err error) {
		msg, err = a.unmarshal(cloneRecord(&record))
		return err
	}
	var loggedAt time.Time
	failed := func(err error, _ bool) {
		cause := fmt.Errorf("the record at offset %d can't be unmarshaled: %.300q", record.Offset, err.Error())
		hold.Show(cause.Error())
		if time.Since(loggedAt) > retry.LogAgainAfter {
			loggedAt = time.Now()
			a.config.Logger.Error("Holding a record that can't be unmarshaled", cause, reader.Fields().Add(watermill.LogFields{"offset": record.Offset}))
		}
	}
	if !retry.Until(ctx, longestPause, attempt, failed) {
		return nil, fmt.Errorf("the record at offset %d is left to the partition's next owner: %w", record.Offset, ctx.Err())
	}
	return msg, nil
}

// cloneRecord returns a record that shares no memory with the one given. What is null stays null.
func cloneRecord(record *sarama.ConsumerMessage) *sarama.ConsumerMessage {
	clone := *record
	clone.Key = bytes.Clone(record.Key)
	clone.Value = bytes.Clone(record.Value)
	clone.Headers = nil
	for _, h := range record.Headers {
		clone.Headers = append(clone.Headers, &sarama.RecordHeader{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
	}
	return &clone
}
