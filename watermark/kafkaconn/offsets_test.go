package kafkaconn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// logEndAnswering returns what the client makes of a broker that has three replicated
// records, and answers a question for the log end with 8 and the given code.
func logEndAnswering(t *testing.T, code int16) kafkaconn.Offset {
	broker := startBroker(t)
	broker.Produce(t, payments, 3)
	faulty.Answer(broker, func(request *kmsg.ListOffsetsRequest) kmsg.Response {
		if request.ReplicaID != -3 {
			return nil
		}
		partitions := []kmsg.ListOffsetsResponseTopicPartition{{Offset: 8, ErrorCode: code}}
		return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Topic: payments, Partitions: partitions}}}
	})
	return connect(t, broker, nil).OffsetsFrom(t.Context(), 0, kafkaconn.LogEnd, firstPartition)[payments][0]
}

func TestTheHighWatermarkStandsInForTheLogEndOnlyAfterARefusal(t *testing.T) {
	t.Parallel()
	assert.Equal(t, kafkaconn.Offset{Offset: 8}, logEndAnswering(t, 0))
	for _, refusal := range []*kerr.Error{
		kerr.InvalidRequest, kerr.UnsupportedVersion, kerr.PolicyViolation, kerr.ClusterAuthorizationFailed, kerr.TopicAuthorizationFailed,
	} {
		assert.Equal(t, kafkaconn.Offset{Offset: 3}, logEndAnswering(t, refusal.Code), refusal.Message)
	}
	for _, passing := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.KafkaStorageError, kerr.UnknownServerError} {
		assert.Error(t, logEndAnswering(t, passing.Code).Err, passing.Message)
	}
}
