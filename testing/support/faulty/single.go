package faulty

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/internal/bubble"
)

// Single is one embedded broker with nothing in front of it, for a test that writes whole answers. Its ID is 0.
type Single struct{ *kfake.Cluster }

// StartSingle returns a broker with a topic of one partition. It runs until the test ends.
func StartSingle(t testing.TB, topic string, options ...kfake.Opt) Single {
	t.Helper()
	broker, err := bubble.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, topic))...)
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	return Single{broker}
}

// Client returns a client that lasts until the test ends.
func (s Single) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.ListenAddrs()...), kgo.Dialer(Dialer{}.DialContext))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// Produce writes records of 1,000 bytes.
func (s Single) Produce(t testing.TB, topic string, count int, options ...kgo.Opt) {
	t.Helper()
	client := s.Client(t, options...)
	for range count {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: make([]byte, 1000)}).FirstErr())
	}
}

// Answer has f reply to each request of type R. If f returns nil, the broker does.
func Answer[R kmsg.Request](broker Single, f func(R) kmsg.Response) {
	var kind R
	broker.ControlKey(kind.Key(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		response := f(request.(R))
		if response != nil {
			response.SetVersion(request.GetVersion())
		}
		return response, nil, response != nil
	})
}
