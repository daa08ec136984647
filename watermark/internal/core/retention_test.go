package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// retained is a rig whose topic has a retention, behind a group that stands still.
type retained struct {
	direct

	answer reading.RetentionConfig
}

func newRetained() *retained {
	r := &retained{newDirect(), reading.RetentionConfig{Time: 8 * time.Hour}}
	r.commit(0)
	return r
}

func (r *retained) holdFrom(timestamp time.Time) *core.Message {
	h := core.NewMessage(r.g.cursor(0), reading.Query{Offset: 20, Since: r.now}, timestamp)
	r.Release(h, r.tick())
	return h
}

func (r *retained) giveUp(h *core.Message) { r.GiveUp(h, r.tick()) }

// pass lets time go by in seconds, and counts the requests for the retention.
func (r *retained) pass(d time.Duration) (asked int) {
	for range d / time.Second {
		r.now = r.now.Add(time.Second)
		r.poll()
		inFlight := r.inFlight
		r.inFlight = nil
		for _, s := range inFlight {
			if request, ok := s.Request.(*reading.ReadRetention); ok {
				r.step(reading.RetentionRead{ReadRetention: request, RetentionConfig: r.answer})
				asked++
			} else {
				r.step(r.reply(s.Request))
			}
		}
	}
	return asked
}

// expiry returns when retention may delete the oldest message.
func (r *retained) expiry() (time.Time, bool) {
	limits, known := r.g.Report.Retention()
	age, aged := r.g.Report.Oldest(r.now)
	return r.now.Add(limits.Time - age), known && aged
}

func TestRetentionIsReadOnceAMinuteAndOnlyDuringALongHold(t *testing.T) {
	r := newRetained()
	require.Zero(t, r.pass(5*time.Minute))
	for range 100 {
		h := r.holdFrom(r.now)
		require.Zero(t, r.pass(4*time.Second))
		r.giveUp(h)
	}

	h := r.holdFrom(r.now)
	require.Equal(t, 1, r.pass(5*time.Second))
	require.Equal(t, 10, r.pass(10*time.Minute+time.Second))
	r.giveUp(h)
	require.Zero(t, r.pass(10*time.Minute))
}

func TestAMessageWithNoTimestampHasNoExpiry(t *testing.T) {
	r := newRetained()
	r.holdFrom(time.Time{})
	r.holdFrom(time.UnixMilli(-1))
	require.Zero(t, r.pass(time.Minute))
	_, known := r.expiry()
	require.False(t, known)
}

func TestExpiryFollowsTheOldestMessageAndTheSetting(t *testing.T) {
	r := newRetained()
	oldest := r.now.Add(-6*time.Hour + time.Minute)
	r.holdFrom(r.now)
	r.holdFrom(oldest)
	r.pass(59 * time.Second)
	expiry, _ := r.expiry()
	require.Equal(t, oldest.Add(8*time.Hour), expiry)

	require.False(t, r.answer.Near(r.now.Sub(oldest)))
	require.True(t, r.answer.Near(r.now.Sub(oldest)+2*time.Second), "a quarter is left")

	r.answer = reading.RetentionConfig{Err: errInjected}
	r.pass(2 * time.Minute)
	expiry, _ = r.expiry()
	require.Equal(t, oldest.Add(8*time.Hour), expiry, "it counts down while Kafka doesn't answer")

	r.answer = reading.RetentionConfig{Time: 24 * time.Hour}
	r.pass(time.Minute)
	expiry, _ = r.expiry()
	require.Equal(t, oldest.Add(24*time.Hour), expiry)
}

// The operator may have raised it since, and short holds would never find that out.
func TestARetentionThatIsNoLongerReadIsForgotten(t *testing.T) {
	r := newRetained()
	h := r.holdFrom(r.now)
	r.pass(10 * time.Second)
	r.giveUp(h)
	r.pass(time.Minute)

	r.holdFrom(r.now.Add(-7 * time.Hour))
	_, known := r.expiry()
	require.False(t, known)
	require.Equal(t, 1, r.pass(5*time.Second))
	_, known = r.expiry()
	require.True(t, known)
}

func TestTheMarginFollowsTheAgeOfAMessageThatIsNeverHeld(t *testing.T) {
	r := newRetained()
	r.g.watch.CopyTopic = "copies"
	r.commit(rigEnd)
	ahead, behind := r.g.cursor(0), r.g.cursor(0)
	for offset := range int64(3) {
		r.Arrive(behind, &reading.Query{Offset: offset}, r.now.Add(-7*time.Hour), 0, r.tick())
		r.Arrive(ahead, &reading.Query{Offset: 30 + offset}, r.now, 0, r.tick())
		r.poll()
		if offset == 0 {
			require.Contains(t, r.inFlight, sent{&reading.ReadRetention{Asked: reading.Asked{At: r.now}, Topic: "copies"}, r.now})
		}
		r.pass(time.Second)
	}
	limits, known := r.g.Report.Retention()
	age, _ := r.g.Report.Age(0, nil, r.now)
	require.True(t, known && limits.Near(age))
	require.Equal(t, 7*time.Hour, age.Round(time.Millisecond), "a message that has gone gets no older")

	require.Zero(t, r.pass(2*time.Minute))
	_, aged := r.g.Report.Age(0, nil, r.now)
	require.False(t, aged)
}
