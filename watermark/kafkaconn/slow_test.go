package kafkaconn_test

import (
	"encoding/binary"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

func TestSlowEndsLeaveAConnectionForReadings(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	var asked atomic.Int32
	// The first answer is late, and no other comes.
	broker.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		if asked.Add(1) > 1 {
			return nil, nil, true
		}
		time.Sleep(300 * time.Millisecond)
		return nil, nil, false
	})
	client := connect(t, broker, nil)
	client.OffsetsFrom(t.Context(), 0, kafkaconn.End, firstPartition)

	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	for range 10 {
		calls.Go(func() { client.OffsetsFrom(t.Context(), 0, kafkaconn.End, firstPartition) })
	}
	require.Eventually(t, func() bool { return asked.Load() > 4 }, timeout, time.Millisecond)
	time.Sleep(300 * time.Millisecond)
	require.EqualValues(t, 1+4, asked.Load(), "slow requests share four connections")
	_, _, err := client.Commits(t.Context(), "graph", firstPartition)
	assert.NoError(t, err)
}

// A slow group would have to wait for a second login, since the first connection is left for the others.
func TestAGroupIsNotSlowBecauseItsBrokerFroze(t *testing.T) {
	t.Parallel()
	broker := welcoming(t, 0)
	var logins atomic.Int32
	config := withTokens(func() error {
		if logins.Add(1) > 2 {
			<-t.Context().Done()
		}
		return nil
	})
	config.Net.ReadTimeout = time.Second
	client := connect(t, broker, config)
	broker.ControlKey(kmsg.OffsetFetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, nil, true })
	_, _, err := client.Commits(t.Context(), "graph", firstPartition)
	require.ErrorContains(t, err, "no answer")
	_, _, err = client.Commits(t.Context(), "graph", firstPartition)
	assert.NoError(t, err)
}

// distant is a connection on which a reading takes a while to arrive.
type distant struct {
	net.Conn

	delay time.Duration
}

func (c distant) Write(frame []byte) (int, error) {
	if kmsg.Key(binary.BigEndian.Uint16(frame[4:])) == kmsg.OffsetFetch {
		time.Sleep(c.delay)
	}
	return c.Conn.Write(frame)
}

func TestARequestThatWaitedForAConnectionHasItsFullTime(t *testing.T) {
	t.Parallel()
	const limit, connections = 3 * time.Second, 6
	client := clientOf(t, kafkaconn.Config{Brokers: startBroker(t).ListenAddrs(), Timeout: limit, Sarama: withDialer(func(network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return distant{conn, limit * 6 / 10}, err
	})})
	_, err := client.Describe(t.Context())
	require.NoError(t, err)

	var calls sync.WaitGroup
	for i := range connections + 1 {
		calls.Go(func() {
			_, _, err := client.Commits(t.Context(), strconv.Itoa(i), firstPartition)
			assert.NoError(t, err)
		})
	}
	calls.Wait()
}
