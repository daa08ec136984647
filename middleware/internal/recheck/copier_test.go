package recheck

import (
	"context"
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

// careless is a judge that lets a message go whatever became of its copy.
type careless struct{ judge.Judge }

func (careless) Wait(_ context.Context, _ *judge.Arrival, beforeEarly func() error) (*watermark.Early, error) {
	_ = beforeEarly()
	return &watermark.Early{Reason: watermark.EarlyWaived}, nil
}

func newCopier(send publishFunc, holds *judge.OwnHolds) *copier {
	config := Config{Topic: "copies", OwnHolds: holds, Logger: watermill.NopLogger{}}
	return &copier{config: config, reader: judge.Reader{Topic: "payments"}, send: send}
}

func deliver(ctx context.Context, j judge.Judge, offset int64) error {
	_, err := j.Wait(ctx, &judge.Arrival{Msg: message.NewMessage("payment", nil), Offset: offset}, nil)
	return err
}

func TestOnlyAPartitionsLatestCopyIsRemembered(t *testing.T) {
	var copied []string
	j := liveJudge{Judge: waived{}, copier: newCopier(func(c *sarama.ProducerMessage, _ int32) error {
		for _, header := range c.Headers {
			if string(header.Key) == offsetHeader {
				copied = append(copied, string(header.Value))
			}
		}
		return nil
	}, &judge.OwnHolds{})}
	for _, offset := range []int64{5, 5, 6, 5} {
		require.NoError(t, deliver(t.Context(), j, offset))
	}
	assert.Equal(t, []string{"5", "6", "5"}, copied)
}

func TestAMessageWithNoCopyIsNotReleasedWhateverItsJudgeSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fail := func(*sarama.ProducerMessage, int32) error { return sarama.ErrNotEnoughReplicas }
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.ErrorIs(t, deliver(ctx, liveJudge{Judge: careless{}, copier: newCopier(fail, &judge.OwnHolds{})}, 0), watermark.ErrHeld)
	})
}

func TestARecordThatIsNoCopyIsNeverReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		copies := &Copies{config: Config{OwnHolds: &judge.OwnHolds{}, Logger: watermill.NopLogger{}}}
		j := newCopyJudge(copies, judge.Reader{Topic: "copies"})
		_, passed := j.Arrive(message.NewMessage("payment", nil), &sarama.ConsumerMessage{}, 0)
		require.False(t, passed)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		assert.ErrorIs(t, deliver(ctx, j, 0), watermark.ErrHeld)
		assert.ErrorIs(t, deliver(t.Context(), j, 1), watermark.ErrHeld, "it never arrived")
	})
}

func TestAFailingCopyIsTriedTwiceASecondUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holds judge.OwnHolds
		calls := 0
		j := liveJudge{Judge: waived{}, copier: newCopier(func(*sarama.ProducerMessage, int32) error {
			calls++
			return sarama.ErrNotEnoughReplicas
		}, &holds)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		time.AfterFunc(time.Minute, func() { assert.Equal(t, watermark.StateAwaitingCopy, holds.Snapshot()[0].State) })
		require.ErrorIs(t, deliver(ctx, j, 0), sarama.ErrNotEnoughReplicas)
		assert.InDelta(t, 7200, calls, 5)
		assert.Empty(t, holds.Snapshot())
	})
}

func TestACopyThatIsSlowToFailShowsItsCauseOnceItHasOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holds judge.OwnHolds
		log := watermill.NewCaptureLogger()
		c := newCopier(func(*sarama.ProducerMessage, int32) error {
			time.Sleep(10*time.Second + 700*time.Millisecond)
			return sarama.ErrNotEnoughReplicas
		}, &holds)
		c.config.Logger = log
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		require.ErrorIs(t, deliver(ctx, liveJudge{Judge: waived{}, copier: c}, 0), watermark.ErrHeld)

		lines := log.Captured()[watermill.ErrorLogLevel]
		require.Len(t, lines, 2)
		assert.ErrorIs(t, lines[0].Err, errUnanswered)
		assert.ErrorIs(t, lines[1].Err, sarama.ErrNotEnoughReplicas)
		time.Sleep(time.Minute) // The last attempt ends.
	})
}
