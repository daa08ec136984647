package kafkaconn_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// neverAnswer leaves the next request with that key unanswered.
func neverAnswer(broker faulty.Single, key kmsg.Key) {
	broker.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, nil, true })
}

func readEnd(ctx context.Context, client *kafkaconn.Client) error {
	return client.OffsetsFrom(ctx, 0, kafkaconn.End, firstPartition)[payments][0].Err
}

func TestSilentEndsFailTogetherAndDelayNoReading(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		broker := startBroker(t)
		neverAnswer(broker, kmsg.ListOffsets)
		client := connect(t, broker, nil)
		began := time.Now()
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() { assert.ErrorContains(t, readEnd(t.Context(), client), "no answer within 20s") })
		}

		time.Sleep(time.Second)
		_, _, err := client.Commits(t.Context(), "graph", firstPartition)
		require.NoError(t, err)
		assert.Equal(t, time.Second, time.Since(began))
		calls.Wait()
		assert.NoError(t, readEnd(t.Context(), client))
		assert.Equal(t, timeout, time.Since(began))
	})
}

// A fetch may wait for tiered storage, and the waiver topic is fetched too.
func TestASilentFetchDelaysNoOtherTopic(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		broker := startBroker(t, kfake.SeedTopics(1, "tiered"))
		neverAnswer(broker, kmsg.Fetch)
		client := connect(t, broker, nil)
		fetch := func(ctx context.Context, topic string) error {
			return client.Fetch(ctx, 0, topic, sarama.ReadCommitted, kafkaconn.From{MaxBytes: 1000})[0].Err
		}
		slow := rig.Go(t, func(ctx context.Context) error { return fetch(ctx, "tiered") })
		time.Sleep(time.Second)
		assert.NoError(t, fetch(t.Context(), payments))
		assert.False(t, slow.HasEnded())
	})
}

func TestAGroupIsReadAgainAtOnceAfterItsBrokerFroze(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		broker := welcoming(t, 0)
		client := connect(t, broker, withTokens(func() error { return nil }))
		neverAnswer(broker, kmsg.OffsetFetch)
		began := time.Now()
		_, _, err := client.Commits(t.Context(), "graph", firstPartition)
		require.ErrorContains(t, err, "no answer")
		_, _, err = client.Commits(t.Context(), "graph", firstPartition)
		assert.NoError(t, err)
		assert.Equal(t, timeout, time.Since(began))
	})
}

func TestARequestThatWaitedForItsConnectionHasItsFullTime(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const answerTime, requests = timeout * 6 / 10, 7
		broker := startBroker(t)
		faulty.Answer(broker, func(*kmsg.ListOffsetsRequest) kmsg.Response {
			time.Sleep(answerTime)
			return nil
		})
		client := connect(t, broker, nil)
		began := time.Now()
		var calls sync.WaitGroup
		for range requests {
			calls.Go(func() { assert.NoError(t, readEnd(t.Context(), client)) })
		}
		calls.Wait()
		assert.Equal(t, requests*answerTime, time.Since(began))
	})
}

func TestAWriteThatGetsNoAnswerIsNeverSentAgain(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		broker := startBroker(t)
		broker.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, rig.ErrReset, true })
		client := connect(t, broker, nil)
		_, err := client.Produce(t.Context(), payments, []byte("waive"), time.Now())
		require.ErrorIs(t, err, kafkaconn.ErrUnanswered)
		time.Sleep(time.Minute)
		assert.Equal(t, []kafkaconn.Offset{{Offset: 0}}, client.OffsetsFrom(t.Context(), 0, kafkaconn.End, firstPartition)[payments])
	})
}
