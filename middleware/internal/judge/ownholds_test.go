package judge_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

func TestOwnHoldsAreInOrderAndKeepTheirBeginning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var list judge.OwnHolds
		began := time.Now()
		later := list.New(judge.Reader{Topic: "payments", Partition: 2, Handler: "detect"}, 7, watermark.StateAwaitingCopy)
		first := list.New(judge.Reader{Topic: "payments", Partition: 1, ConsumerGroup: "aml"}, -1, watermark.StateAwaitingOwnCommit)
		assert.Empty(t, list.Snapshot())

		later.Show("no answer")
		first.Show("")
		time.Sleep(time.Minute)
		later.Hide()
		later.Show("refused")
		assert.Equal(t, []watermark.OwnHold{
			{Topic: "payments", Partition: 1, State: watermark.StateAwaitingOwnCommit, Held: watermark.HeldMessage{Offset: -1, Since: began, ConsumerGroup: "aml"}},
			{Topic: "payments", Partition: 2, State: watermark.StateAwaitingCopy, Detail: "refused", Held: watermark.HeldMessage{Offset: 7, Since: began, Handler: "detect"}},
		}, list.Snapshot())
		first.Hide()
		first.Hide()
		assert.Len(t, list.Snapshot(), 1)
	})
}
