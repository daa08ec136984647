package judge_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// passing is a judge that holds nothing, and depends on the group "graph".
type passing struct {
	verdict

	acked *atomic.Int64
}

func (passing) Arrive(*message.Message, *sarama.ConsumerMessage, int64) (watermark.Delivery, bool) {
	return watermark.Delivery{}, true
}
func (p passing) Acked(int64) { p.acked.Add(1) }
func (passing) Close()        {}

func (passing) Unavailable(_ int64, group string, _ error) error {
	if group != "graph" {
		return errors.New("no such dependency")
	}
	return nil
}

// stuck is a partition whose message at offset 7 has come back once a second for 5 s.
type stuck struct {
	judge.Judge

	holds  judge.OwnHolds
	acked  atomic.Int64
	msg    *message.Message
	cancel context.CancelFunc
}

func (s *stuck) deliver(offset int64) {
	s.msg = message.NewMessage("", nil)
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	s.msg.SetContext(ctx)
	s.Arrive(s.msg, nil, offset)
}

func newStuck(t *testing.T) *stuck {
	s := &stuck{}
	inner := func(judge.Reader) (judge.Judge, error) {
		return passing{verdict{err: watermark.ErrHeld}, &s.acked}, nil
	}
	var err error
	s.Judge, err = judge.WatchingResends(inner, &s.holds)(judge.Reader{Topic: "payments"})
	require.NoError(t, err)
	s.deliver(7)
	for range 6 {
		require.Empty(t, s.holds.Snapshot())
		s.cancel() // As a Timeout outside the gate does.
		time.Sleep(time.Second)
		s.deliver(7)
	}
	holds := s.holds.Snapshot()
	require.Len(t, holds, 1)
	assert.Equal(t, 7, holds[0].Deliveries)
	assert.Equal(t, 5*time.Second, time.Since(holds[0].Held.Since))
	return s
}

func TestWhatEndsRedelivering(t *testing.T) {
	for name, test := range map[string]struct {
		event        func(*stuck)
		shown, acked int
	}{
		"a slow handler":            {func(*stuck) { time.Sleep(time.Hour) }, 1, 0},
		"a report of another group": {func(s *stuck) { _ = s.Unavailable(7, "other", nil) }, 1, 0},
		"a report of an older one":  {func(s *stuck) { _ = s.Unavailable(6, "graph", nil) }, 1, 0},
		"a report":                  {func(s *stuck) { _ = s.Unavailable(7, "graph", nil) }, 0, 0},
		"a hold that is cut short":  {func(s *stuck) { _, _ = s.Wait(context.Background(), &judge.Arrival{Offset: 7}, nil) }, 0, 0},
		"the next message":          {func(s *stuck) { s.deliver(8) }, 0, 0},
		"a close":                   {func(s *stuck) { s.Close() }, 0, 0},
		"the handler's success":     {func(s *stuck) { s.Acked(7) }, 0, 1},
		"an ack":                    {func(s *stuck) { s.msg.Ack(); s.cancel() }, 0, 1},
		"an outer deadline":         {func(s *stuck) { s.cancel(); time.Sleep(time.Minute) }, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStuck(t)
				defer s.Close()
				test.event(s)
				synctest.Wait()
				assert.Len(t, s.holds.Snapshot(), test.shown)
				assert.EqualValues(t, test.acked, s.acked.Load())
			})
		})
	}
}
