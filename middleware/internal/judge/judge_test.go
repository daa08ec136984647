package judge_test

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// verdict is a judge that has made up its mind.
type verdict struct {
	judge.Judge

	early *watermark.Early
	err   error
}

func (v verdict) Wait(context.Context, *judge.Arrival, func() error) (*watermark.Early, error) {
	return v.early, v.err
}

func TestAwaitMarksOnlyAMessageThatGoesEarly(t *testing.T) {
	for _, want := range []error{nil, watermark.ErrHeld} {
		a := judge.Arrival{Msg: message.NewMessage("", nil)}
		assert.Equal(t, want, a.Await(t.Context(), verdict{err: want}))
		_, early := judge.EarlyFromCtx(a.Msg.Context())
		assert.False(t, early)
	}
}

func TestAJudgeReplacesItsOwnMarkAndNoOther(t *testing.T) {
	a := judge.Arrival{Msg: message.NewMessage("", nil)}
	first := &verdict{early: &watermark.Early{Reason: watermark.EarlyStale}}
	second := &verdict{early: &watermark.Early{Reason: watermark.EarlyWaived}}
	reasonAfter := func(j judge.Judge) watermark.EarlyReason {
		require.NoError(t, a.Await(t.Context(), j))
		early, _ := judge.EarlyFromCtx(a.Msg.Context())
		return early.Reason
	}
	assert.Equal(t, watermark.EarlyStale, reasonAfter(first))
	assert.Equal(t, watermark.EarlyStale, reasonAfter(second))
	first.early = nil
	assert.Equal(t, watermark.EarlyWaived, reasonAfter(first))
	second.early = nil
	assert.Empty(t, reasonAfter(second))
}

func TestTheMarksOfTwoGatesAddUp(t *testing.T) {
	const stale, waived, skipped = watermark.EarlyStale, watermark.EarlyWaived, watermark.EarlySkipped
	const unproven = watermark.EarlyUnproven
	for _, reasons := range [][3]watermark.EarlyReason{
		{waived, waived, waived}, {stale, waived, stale}, {waived, stale, stale},
		{skipped, skipped, skipped}, {skipped, waived, waived}, {waived, skipped, waived}, {stale, skipped, stale}, {skipped, stale, stale},
		{unproven, skipped, skipped}, {skipped, unproven, skipped}, {waived, unproven, waived}, {unproven, unproven, unproven},
	} {
		a := judge.Arrival{Msg: message.NewMessage("", nil)}
		for i, reason := range reasons[:2] {
			err := a.Await(t.Context(), verdict{early: &watermark.Early{Reason: reason, Behind: []watermark.Standing{{Needed: int64(i)}}}})
			require.NoError(t, err)
		}
		early, _ := judge.EarlyFromCtx(a.Msg.Context())
		assert.Equal(t, watermark.Early{Reason: reasons[2], Behind: []watermark.Standing{{Needed: 1}, {Needed: 0}}}, early)
	}
}
