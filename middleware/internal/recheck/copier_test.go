package recheck

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// waived is a judge that lets every message go early.
type waived struct{ judge.Judge }

func (waived) Wait(_ context.Context, _ *judge.Arrival, beforeEarly func() error) (*watermark.Early, error) {
	if err := beforeEarly(); err != nil {
		return nil, err
	}
	return &watermark.Early{Reason: watermark.EarlyWaived}, nil
}

// publishFunc is a publisher of single messages.
type publishFunc func(*message.Message) error

func (f publishFunc) Publish(_ string, msgs ...*message.Message) error { return f(msgs[0]) }
func (publishFunc) Close() error                                       { return nil }

func copyingTo(publish publishFunc, holds *judge.OwnHolds) judge.Maker {
	copies := &Copies{config: Config{Publisher: publish, Topic: "copies", OwnHolds: holds, Logger: watermill.NopLogger{}}}
	return copies.Around(func(judge.Reader) (judge.Judge, error) { return waived{}, nil })
}

// deliver gives a message to a new judge, as after a rebalance.
func deliver(ctx context.Context, judges judge.Maker, partition int32, offset int64) error {
	j, err := judges(judge.Reader{Topic: "payments", Partition: partition})
	if err == nil {
		_, err = j.Wait(ctx, &judge.Arrival{Msg: message.NewMessage("payment", nil), Offset: offset}, nil)
	}
	return err
}

func TestOnlyAPartitionsLatestCopyIsRemembered(t *testing.T) {
	var copied []string
	judges := copyingTo(func(c *message.Message) error {
		original, err := originalOf(c)
		copied = append(copied, fmt.Sprint(original.Partition, "/", original.Offset))
		return err
	}, &judge.OwnHolds{})
	for _, at := range [][2]int32{{0, 5}, {1, 5}, {0, 5}, {0, 6}, {0, 5}} {
		require.NoError(t, deliver(t.Context(), judges, at[0], int64(at[1])))
	}
	assert.Equal(t, []string{"0/5", "1/5", "0/6", "0/5"}, copied)
}

func TestAFailingPublisherIsTriedTwiceASecondUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holds judge.OwnHolds
		calls := 0
		judges := copyingTo(func(*message.Message) error { calls++; return sarama.ErrNotEnoughReplicas }, &holds)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		time.AfterFunc(time.Minute, func() { assert.Equal(t, watermark.StateAwaitingCopy, holds.Snapshot()[0].State) })
		require.ErrorIs(t, deliver(ctx, judges, 0, 0), sarama.ErrNotEnoughReplicas)
		assert.InDelta(t, 7200, calls, 5)
		assert.Empty(t, holds.Snapshot())
	})
}
