package kafkaconn_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

func describing(t *testing.T, limit time.Duration) (k *rig.Kafka, client *kafkaconn.Client, topic string) {
	k = rig.NewFaulty(t)
	topic = k.Topic(t, 2)
	client = clientOf(t, kafkaconn.Config{Brokers: k.Brokers(), Timeout: limit})
	rig.Insist(t, func(ctx context.Context) error {
		_, err := client.Metadata(ctx, topic)
		return err
	})
	return k, client, topic
}

func TestOneBrokersAnswerCanLeaveADoubt(t *testing.T) {
	t.Parallel()
	for cause, edit := range map[string]func(*kmsg.MetadataResponse){
		"disagree on topic": func(reply *kmsg.MetadataResponse) { reply.Topics[0].TopicID[0]++ },
		"quota":             func(reply *kmsg.MetadataResponse) { reply.ThrottleMillis = 60_000 },
		"disagree on which": func(reply *kmsg.MetadataResponse) {
			reply.Topics[0].Partitions = reply.Topics[0].Partitions[:1]
			reply.Brokers = slices.DeleteFunc(reply.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == 0 })
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			k, client, topic := describing(t, timeout)
			faulty.OnReply(k.Faulty, func(call faulty.Call, reply *kmsg.MetadataResponse) error {
				if call.Broker == 1 && len(reply.Topics) > 0 {
					edit(reply)
				}
				return nil
			})
			_, _, err := client.MetadataFromAll(t.Context(), topic) // A quota shows only in the next.
			require.NoError(t, err)
			_, doubt, err := client.MetadataFromAll(t.Context(), topic)
			require.NoError(t, err)
			assert.ErrorContains(t, doubt, cause)
		})
	}
}

// The one that still answers at once may be cut off, with the others slowed by its load.
func TestOneBrokerOfThreeIsNotBelievedUntilTheOthersHaveHadTheirTime(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k, client, topic := describing(t, 5*time.Second)
		others := k.Faulty.Brokers[1:]
		for _, b := range others {
			b.Kill()
		}
		_, _, err := client.MetadataFromAll(t.Context(), topic)
		require.NoError(t, err)

		k.Faulty.Brokers[0].Fence()
		faulty.OnReply(k.Faulty, func(call faulty.Call, _ *kmsg.MetadataResponse) error {
			if call.Broker != 0 {
				time.Sleep(400 * time.Millisecond)
			}
			return nil
		})
		for _, b := range others {
			b.Revive()
		}
		metadata, doubt, err := client.MetadataFromAll(t.Context(), topic)
		require.NoError(t, errors.Join(doubt, err))
		assert.Contains(t, metadata.Gone, int32(0))
	})
}
