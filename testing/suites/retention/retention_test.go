package retention_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const tenHours = "36000000"

func assertLeft(t *testing.T, want time.Duration, got *watermark.Retention) {
	t.Helper()
	assert.InDelta(t, want.Seconds()-30, got.Left.Seconds(), 30)
}

func TestTheOldestHeldMessageCountsDownAndWarns(t *testing.T) {
	t.Parallel()
	for _, f := range []rig.Form{rig.AsMiddleware, rig.AsSubscriber} {
		rig.Case(t, string(f), func(t *testing.T) {
			r := newService(t, map[string]string{"retention.ms": tenHours}, kadm.OpDescribeConfigs)
			r.produce(0, time.Hour)
			r.produce(0, time.Minute)
			r.serve(f)
			first := r.awaitRetention(0)
			assertLeft(t, 9*time.Hour, first)
			assert.Equal(t, &watermark.Retention{Period: 10 * time.Hour, Setting: "retention.ms", Left: first.Left}, first)
			assert.Nil(t, r.retention(1), "nothing is held there")
			time.Sleep(severalReports)
			// The tracker adds a nanosecond to tell apart the events of one fake instant.
			assert.GreaterOrEqual(t, (first.Left - r.retention(0).Left).Round(time.Microsecond), severalReports)
			assert.Empty(t, r.log.Lines(watermill.ErrorLogLevel, warning))

			r.produce(1, 8*time.Hour)
			line := r.loggedOnce(watermill.ErrorLogLevel, warning)
			assert.Regexp(t, `^the oldest may go in (2h0m0s|1h59m\d+s): raise retention.ms of topic "payments", or end the hold$`, line.Err.Error())
			assert.Subset(t, line.Fields, watermill.LogFields{"gate": "aml", "topic": "payments", "retention": "10h0m0s", "size_limited": false})
			assertLeft(t, 2*time.Hour, r.retention(1))
			assertLeft(t, 9*time.Hour, r.retention(0))
			assert.Regexp(t, `headgate_retention_left_seconds{gate="aml",size_limited="false",topic="payments"} 71\d\d\b`, r.metrics())
			assert.Contains(t, r.metrics(), `headgate_retention_period_seconds{gate="aml",topic="payments"} 36000`)
			assert.Regexp(t, `may delete the oldest held message of payments in <b>1h 59m`, r.page())
			assert.Equal(t, 1, r.asked(kmsg.DescribeConfigs), "one request serves every partition and scrape")

			r.commit(0, 2)
			r.commit(1, 1)
			r.awaitHandled(3)
			assert.Nil(t, r.retention(0))
			assert.NotContains(t, r.metrics(), "headgate_retention")
			assert.NotContains(t, r.page(), "oldest held message")
		})
	}
}

func TestOnACompactedTopicTheAdviceNamesTheSettingThatGaveThePeriod(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newService(t, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": tenHours}, kadm.OpDescribeConfigs)
		r.produce(0, 9*time.Hour)
		r.serve(rig.AsSubscriber)
		assert.ErrorContains(t, r.loggedOnce(watermill.ErrorLogLevel, warning).Err, `raise delete.retention.ms of topic "payments"`)
	})
}

func TestASizeLimitMayDeleteItSooner(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newService(t, map[string]string{"retention.ms": tenHours, "retention.bytes": "1000000", "cleanup.policy": "compact,delete"}, kadm.OpDescribeConfigs)
		r.produce(0, 9*time.Hour)
		r.serve(rig.AsSubscriber)
		assert.True(t, r.awaitRetention(0).SizeLimited)
		assertLeft(t, time.Hour, r.retention(0))
		assert.ErrorContains(t, r.loggedOnce(watermill.ErrorLogLevel, warning).Err, "retention.bytes may delete it sooner")
		assert.Regexp(t, `headgate_retention_left_seconds{gate="aml",size_limited="true",topic="payments"} 35\d\d\b`, r.metrics())
		assert.Contains(t, r.page(), "may delete it sooner")
	})
}

func TestWhereTimeDeletesNothingThereIsNoWarning(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings map[string]string
		want     watermark.Retention
	}{
		"no limit":           {map[string]string{"retention.ms": "-1"}, watermark.Retention{}},
		"the greatest limit": {map[string]string{"retention.ms": "9223372036854775807"}, watermark.Retention{}},
		"only a size limit":  {map[string]string{"retention.ms": "-1", "retention.bytes": "1000000"}, watermark.Retention{SizeLimited: true}},
		"compaction that keeps tombstones": {map[string]string{
			"retention.ms": tenHours, "retention.bytes": "1000000", "cleanup.policy": "compact", "delete.retention.ms": "9223372036854775807",
		}, watermark.Retention{}},
	} {
		rig.Case(t, name, func(t *testing.T) {
			r := newService(t, test.settings, kadm.OpDescribeConfigs)
			r.produce(0, 9*time.Hour)
			r.serve(rig.AsSubscriber)
			assert.Equal(t, &test.want, r.awaitRetention(0))
			assert.Regexp(t, `headgate_retention_left_seconds{.*} \+Inf`, r.metrics())
			assert.NotContains(t, r.metrics(), "headgate_retention_period_seconds")
			time.Sleep(severalReports)
			assert.Empty(t, r.log.Lines(watermill.ErrorLogLevel, warning))
		})
	}
}

func TestAMissingRightIsSaidOnceAndChangesNothingElse(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const cause = `the tracker needs DescribeConfigs on topic "payments"`
		r := newService(t, map[string]string{"retention.ms": tenHours})
		r.produce(0, 9*time.Hour)
		r.produce(0, 9*time.Hour)
		r.serve(rig.AsSubscriber)
		assert.Equal(t, &watermark.Retention{Unknown: cause}, r.awaitRetention(0))
		assert.Equal(t, cause, r.loggedOnce(watermill.InfoLogLevel, unknown).Fields["cause"])
		assert.Contains(t, r.metrics(), `headgate_retention_unknown{gate="aml",topic="payments"} 1`)
		assert.NotContains(t, r.metrics(), "headgate_retention_left_seconds")
		assert.Contains(t, r.page(), "the tracker needs DescribeConfigs")
		status := r.gate.Status()
		assert.Equal(t, watermark.StateBehind, status.Partitions[0].Dependencies[0].State)
		assert.Zero(t, status.Groups[0].Errors)

		r.commit(0, 1)
		r.awaitHandled(1)
		r.loggedOnce(watermill.InfoLogLevel, unknown)
		assert.Empty(t, r.log.Captured()[watermill.ErrorLogLevel])
		assert.Equal(t, 1, r.asked(kmsg.DescribeConfigs))
	})
}

// It is the missing right that the operator can do something about.
func TestAPassingErrorDoesNotHideAMissingRight(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newService(t, nil)
		mend := faulty.OnReply(r.cluster.Faulty, func(_ faulty.Call, reply *kmsg.DescribeConfigsResponse) error {
			reply.Resources[0].ErrorCode = kerr.UnknownServerError.Code
			return nil
		})
		r.produce(0, 0)
		r.serve(rig.AsSubscriber)
		r.loggedOnce(watermill.InfoLogLevel, unknown)
		mend()
		require.Eventually(t, func() bool { return len(r.log.Lines(watermill.InfoLogLevel, unknown)) == 2 }, 15*time.Second, rig.Tick)
		assert.Contains(t, r.log.Lines(watermill.InfoLogLevel, unknown)[1].Fields["cause"], "needs DescribeConfigs")
	})
}

// Something is held all the time, for longer in all than it takes one hold to be long.
func (r *service) holdBriefly(t *testing.T, age time.Duration, check func()) {
	r.serve(rig.AsSubscriber)
	for offset := range int64(16) {
		r.produce(0, age)
		time.Sleep(500*time.Millisecond + rig.FetchPause)
		check()
		r.commit(0, offset+1)
		r.awaitHandled(offset + 1)
	}
	assert.GreaterOrEqual(t, r.gate.Status().Totals[0].HeldFor, 6*time.Second)
}

func TestShortHoldsOfOldMessagesWarn(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newService(t, map[string]string{"retention.ms": tenHours}, kadm.OpDescribeConfigs)
		r.holdBriefly(t, 9*time.Hour, func() { assertLeft(t, time.Hour, r.awaitRetention(0)) })
		r.loggedOnce(watermill.ErrorLogLevel, warning)
		assert.Equal(t, 1, r.asked(kmsg.DescribeConfigs))
	})
}

func TestShortHoldsOfNewMessagesCostNoRequest(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newService(t, map[string]string{"retention.ms": tenHours}, kadm.OpDescribeConfigs)
		r.holdBriefly(t, 0, func() { assert.Nil(t, r.retention(0)) })
		assert.Positive(t, r.asked(kmsg.OffsetFetch))
		assert.Zero(t, r.asked(kmsg.DescribeConfigs))
	})
}
