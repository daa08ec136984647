package waivers_test

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// Each instance reads the waiver topic twice a second.
func TestTwentyInstancesFollowWithinHalfASecond(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const limit = 500 * time.Millisecond
		f := newFleet(t)
		var instances []*instance
		var held []<-chan time.Time
		for range 20 {
			i := f.start()
			i.follows()
			instances = append(instances, i)
			held = append(held, i.hold())
		}
		f.waive("graph")
		written := time.Now()
		for _, released := range held {
			at, ok := <-released
			require.True(t, ok, "an instance never followed")
			assert.LessOrEqual(t, at.Sub(written), limit)
		}

		f.enforce("graph")
		time.Sleep(limit)
		synctest.Wait()
		for _, i := range instances {
			assert.Empty(t, i.Status().Waivers)
		}
		instances[0].holds()
	})
}

func TestALateStarterFollowsAndShowsTheLastWaiver(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.waive("graph")
		waiver := waiverOf("graph", time.Minute)
		waiver.Author, waiver.Reason = "ben", "INC-205\nlevel=ERROR \x1b[2J"
		waiver = f.write(waiver)

		i := f.start()
		i.releases()
		i.follows(waiver)
		status := i.Status()
		assert.Equal(t, &watermark.WaiverTopicStatus{Topic: topic}, status.WaiverTopic)
		assert.True(t, status.Groups[0].Waived)
		assert.EqualValues(t, 1, status.Totals[0].EarlyWaived)
		assert.Equal(t, watermill.LogFields{
			"gate": gate, "group": `"graph"`, "author": `"ben"`, "reason": `"INC-205\nlevel=ERROR \x1b[2J"`, "until": waiver.Until.Format(time.RFC3339),
		}, i.logs(logWaived, "").Fields)

		f.enforce("graph")
		i.logs(logEnded, "")
		i.holds()
		assert.Len(t, i.lines(logWaived, ""), 1)
	})
}

// The log is written twice a second, and a reading may follow another sooner than that.
func TestEvenTheBriefestWaiverIsLogged(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.config.MaxAge, f.config.Timeout = 600*time.Millisecond, 500*time.Millisecond
		i := f.start()
		for n := 1; n <= 5; n++ {
			waiver := waiverOf("graph", time.Hour)
			waiver.Reason = strconv.Itoa(n)
			i.follows(f.write(waiver))
			f.enforce("graph")
			i.follows()
			require.Eventually(t, func() bool {
				return slices.ContainsFunc(i.lines(logWaived, ""), func(line watermill.CapturedMessage) bool {
					return line.Fields["reason"] == strconv.Quote(waiver.Reason)
				})
			}, rig.Patience, rig.Tick, "waiver %d", n)
		}
		i.logs(logEnded, "")
	})
}

func TestALateStarterReleasesNothingAfterAWaiveAndAnEnforce(t *testing.T) {
	t.Parallel()
	// lateStarter offers a message from its first moment, until it has read the topic.
	lateStarter := func(f *fleet) *instance {
		i := f.start()
		released := i.hold()
		f.t.Cleanup(func() { assert.Zero(f.t, <-released, "it went early") })
		return i
	}
	rig.Case(t, "in one fetch", func(t *testing.T) {
		f := newFleet(t)
		f.waive("graph")
		f.enforce("graph")
		lateStarter(f).follows()
	})
	rig.Case(t, "behind a long history", func(t *testing.T) {
		f := newFleet(t)
		f.waive("graph")
		var history []*kgo.Record
		for range 40 {
			history = append(history, kgo.StringRecord(`{"version":1,"action":"enforce","gate":"other","group":"`+strings.Repeat("g", 100<<10)+`"}`))
		}
		require.NoError(t, f.newClient().ProduceSync(t.Context(), history...).FirstErr())
		f.enforce("graph")
		f.onFetch(func(int64, *kmsg.FetchResponseTopicPartition) { time.Sleep(50 * time.Millisecond) })
		lateStarter(f).follows()
		assert.Greater(t, len(sent[*kmsg.FetchRequest](f)), 3)

		inForce, records, err := watermark.ReadWaivers(t.Context(), f.config)
		require.NoError(t, err)
		assert.Empty(t, inForce)
		assert.Len(t, records, 42)
	})
	rig.Case(t, "from a new leader whose high watermark lags", func(t *testing.T) {
		f := newFleet(t)
		f.waive("graph")
		var firstBatch atomic.Pointer[[]byte]
		remove := f.onFetch(func(_ int64, answer *kmsg.FetchResponseTopicPartition) {
			firstBatch.Store(new(slices.Clone(answer.RecordBatches)))
		})
		_, _, err := watermark.ReadWaivers(t.Context(), f.config)
		require.NoError(t, err)
		remove()
		f.enforce("graph")

		showAll := f.onFetch(func(_ int64, answer *kmsg.FetchResponseTopicPartition) {
			answer.HighWatermark, answer.RecordBatches = 1, *firstBatch.Load()
		})
		giveEnds := faulty.OnReply(f.Faulty, func(_ faulty.Call, reply *kmsg.ListOffsetsResponse) error {
			if reply.Topics[0].Topic == topic {
				reply.Topics[0].Partitions[0].ErrorCode = int16(sarama.ErrOffsetNotAvailable)
			}
			return nil
		})
		i := lateStarter(f)
		i.logs(logUnreadable, "reading the end")
		showAll()
		giveEnds()
		i.follows()
	})
}

func TestAWaiverEndsOnTimeWithKafkaUnreachable(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		// Nothing but its end can stop it within the test: no request fails, and no reading grows old.
		f.config.MaxAge, f.config.Timeout = 2*time.Minute, time.Minute
		i := f.start()
		i.follows()
		waiver := f.write(waiverOf("graph", 4*time.Second))
		i.releases()
		defer f.eachBroker((*faulty.Broker).Freeze)()
		for {
			offered := time.Now()
			if i.deliver(100*time.Millisecond) == nil {
				require.False(t, time.Now().Before(waiver.Until), "it ended early")
				break
			}
			require.True(t, offered.Before(waiver.Until), "it outlived its end")
			time.Sleep(rig.Tick)
		}
		i.holds()
		assert.Empty(t, i.Status().WaiverTopic.Problem)
		i.logs(logEnded, "")
	})
}

func TestAWaiverReachesOnlyItsGateAndGroup(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		waiver := f.waive("graph")
		both := f.startWith(watermark.WatchConfig{Name: gate, Groups: []string{"graph", "rules"}})
		both.follows(waiver)
		assert.Nil(t, both.deliver(100*time.Millisecond), "rules still holds")

		for _, config := range []watermark.WatchConfig{
			{Name: "fraud", Groups: []string{"graph"}},
			{Groups: []string{"graph"}},
			{Name: gate, Groups: []string{"graph"}, IgnoreFleetWaivers: true},
		} {
			i := f.startWith(config)
			i.follows()
			i.holds()
		}
		stranger := f.startWith(watermark.WatchConfig{Name: gate, Groups: []string{"rules"}})
		stranger.logs("The fleet's waiver has no effect", `group "graph" is not a dependency`)
		stranger.holds()

		released := both.hold()
		f.Commit(t, "rules", "payments", 0, 3)
		assert.NotZero(t, <-released)
	})
}

func TestAGateIsWaivedIfTheTopicOrTheProcessSaysSo(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		tracker, err := watermark.NewTracker(f.config, nil)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, tracker.Close()) })
		config := kafka.DefaultSaramaSubscriberConfig()
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
		subscriber, err := headgate.NewSubscriber(
			kafka.SubscriberConfig{Brokers: f.Brokers(), ConsumerGroup: "detector", Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: rig.Sarama(config)},
			headgate.Config{Tracker: tracker, Name: gate, Groups: []string{"graph"}}, nil)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, subscriber.Close()) })
		messages, err := subscriber.Subscribe(t.Context(), "payments")
		require.NoError(t, err)
		g := subscriber.Gate()
		waived := func() bool { return g.Status().Groups[0].Waived }

		f.waive("graph")
		select {
		case msg := <-messages:
			early, ok := headgate.EarlyFromCtx(msg.Context())
			require.True(t, ok)
			assert.Equal(t, watermark.EarlyWaived, early.Reason)
			msg.Ack()
		case <-time.After(rig.Patience):
			require.FailNow(t, "the message is still held")
		}

		require.NoError(t, g.Waive("graph"))
		assert.Regexp(t, `group "graph" stays waived for the fleet until .*"ana".*"INC-204".*headgate enforce`, g.Enforce("graph"))
		assert.True(t, waived())
		f.enforce("graph")
		require.Eventually(t, func() bool { return !waived() }, rig.Patience, rig.Tick, "Enforce left the process's own waiver")

		f.waive("graph")
		require.Eventually(t, waived, rig.Patience, rig.Tick)
		require.NoError(t, g.Waive("graph"))
		f.enforce("graph")
		require.Eventually(t, func() bool { return len(g.Status().Waivers) == 0 }, rig.Patience, rig.Tick)
		assert.True(t, waived(), "the fleet's record lifted the process's own waiver")
		assert.NoError(t, g.Enforce("graph"))
		assert.False(t, waived())
	})
}

func TestWithNoWaiverTopicNothingIsAsked(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.produce(byHand("graph", time.Now().Add(time.Hour)))
		f.config.WaiverTopic = ""
		i := f.start()
		assert.Nil(t, i.deliver(1500*time.Millisecond))
		assert.Nil(t, i.Status().WaiverTopic)
		assert.NotEmpty(t, sent[*kmsg.OffsetFetchRequest](f))
		assert.Empty(t, sent[*kmsg.FetchRequest](f))
		for _, r := range sent[*kmsg.MetadataRequest](f) {
			for _, asked := range r.Topics {
				assert.Equal(t, "payments", *asked.Topic)
			}
		}
	})
}

func TestATrackerOnlyReadsAndAtASteadyPace(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.produce(byHand("graph", time.Now().Add(time.Hour)))
		began := time.Now()
		i := f.start()
		for time.Since(began) < 1500*time.Millisecond {
			i.releases()
			time.Sleep(rig.Tick)
		}
		fetches := len(sent[*kmsg.FetchRequest](f))
		assert.LessOrEqual(t, float64(fetches), 1+2*time.Since(began).Seconds())
		for _, call := range f.Faulty.Calls(clientID) {
			assert.Contains(t, []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata, kmsg.FindCoordinator, kmsg.OffsetFetch, kmsg.ListOffsets, kmsg.Fetch}, kmsg.Key(call.Request.Key()))
		}
	})
}
