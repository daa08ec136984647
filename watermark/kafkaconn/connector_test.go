package kafkaconn_test

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// dialCounter is a client's dialer. It counts attempts and open connections, and can delay or refuse an attempt.
type dialCounter struct {
	attempts, open atomic.Int32
	before         atomic.Pointer[func() error]
}

func (d *dialCounter) onDial(f func() error) { d.before.Store(&f) }

func (d *dialCounter) dial(network, addr string) (net.Conn, error) {
	d.attempts.Add(1)
	if before := d.before.Load(); before != nil {
		if err := (*before)(); err != nil {
			return nil, err
		}
	}
	conn, err := faulty.Dialer{}.Dial(network, addr)
	if err != nil {
		return nil, err
	}
	d.open.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { d.open.Add(-1) })}, nil
}

type countedConn struct {
	net.Conn

	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// counted returns a client that knows its broker, and has a Timeout of 2 s.
func counted(t *testing.T, broker faulty.Single, onDemand bool) (*kafkaconn.Client, *dialCounter) {
	dialer := &dialCounter{}
	client := clientOf(t, kafkaconn.Config{Brokers: broker.ListenAddrs(), Sarama: withDialer(dialer.dial), Timeout: 2 * time.Second, OnDemand: onDemand})
	_, err := client.Metadata(t.Context(), payments)
	require.NoError(t, err)
	return client, dialer
}

// readGroups reads so many groups at once, and returns their errors.
func readGroups(t *testing.T, client *kafkaconn.Client, count int) error {
	errs := make([]error, count)
	var calls sync.WaitGroup
	for i := range count {
		calls.Go(func() { _, _, errs[i] = client.Commits(t.Context(), strconv.Itoa(i), firstPartition) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

func takes(d time.Duration) func() error {
	return func() error {
		time.Sleep(d)
		return nil
	}
}

func TestConnectionsOpenSideBySideAndCloseWhenUnused(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const groups, lookups, metadata = 50, 6, 1
		client, dialer := counted(t, startBroker(t), false)
		dialer.onDial(takes(time.Second))
		began := time.Now()
		require.NoError(t, readGroups(t, client, groups))
		assert.Equal(t, 2*time.Second, time.Since(began), "a lookup and then a reading wait for a connection")
		assert.EqualValues(t, groups+lookups+metadata, dialer.open.Load())

		for range 31 {
			time.Sleep(time.Second)
			require.NoError(t, readGroups(t, client, 1))
		}
		assert.EqualValues(t, 1+metadata, dialer.open.Load())
		assert.EqualValues(t, groups+lookups+metadata, dialer.attempts.Load())

		require.NoError(t, readGroups(t, client, groups))
		client.Close()
		time.Sleep(time.Millisecond)
		assert.Zero(t, dialer.open.Load())
	})
}

func TestALoginOutlastsTheCallThatBeganIt(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		client, dialer := counted(t, startBroker(t), false)
		dialer.onDial(takes(2900 * time.Millisecond))
		began := time.Now()
		require.ErrorContains(t, readEnd(t.Context(), client), "no answer within 2s: still connecting or logging in")
		require.NoError(t, readEnd(t.Context(), client))
		assert.Equal(t, 2900*time.Millisecond, time.Since(began))
	})
}

func TestAnAttemptThatHangsDoesNotHideTheBrokersReturn(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		client, dialer := counted(t, startBroker(t), false)
		dialer.onDial(takes(9 * time.Second))
		began := time.Now()
		require.Error(t, readEnd(t.Context(), client))
		dialer.onDial(takes(0))
		require.NoError(t, readEnd(t.Context(), client))
		assert.Equal(t, 3*time.Second, time.Since(began))

		time.Sleep(10 * time.Second)
		assert.EqualValues(t, 2, dialer.open.Load(), "the late connection is closed")
	})
}

func TestOneRefusedAttemptSpeaksForAllThatWait(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const groups = 50
		client, dialer := counted(t, startBroker(t), false)
		dialer.onDial(func() error { return errors.New("connection refused") })
		require.Error(t, readEnd(t.Context(), client))

		before := dialer.attempts.Load()
		began := time.Now()
		for range 10 {
			assert.ErrorContains(t, readGroups(t, client, groups), "connection refused")
		}
		assert.EqualValues(t, time.Since(began)/(500*time.Millisecond), dialer.attempts.Load()-before)

		dialer.onDial(takes(0))
		began = time.Now()
		require.NoError(t, readGroups(t, client, groups))
		assert.Equal(t, 500*time.Millisecond, time.Since(began))
	})
}

func TestARequestThatAlwaysCostsItsConnectionCostsTwoASecond(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		broker := startBroker(t)
		broker.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			broker.KeepControl()
			return nil, rig.ErrReset, true
		})
		client, dialer := counted(t, broker, false)
		require.Error(t, readEnd(t.Context(), client))

		before := dialer.attempts.Load()
		began := time.Now()
		for range 5 {
			require.Error(t, readEnd(t.Context(), client))
		}
		assert.EqualValues(t, 10, dialer.attempts.Load()-before)
		assert.Equal(t, 5*time.Second, time.Since(began))
	})
}

func TestCallsOfAnOnDemandClientThatDoNotOverlapNeedOneLogin(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		client, dialer := counted(t, startBroker(t), true)
		require.NoError(t, readGroups(t, client, 1))
		time.Sleep(5 * time.Minute)
		require.NoError(t, readEnd(t.Context(), client))
		assert.EqualValues(t, 1, dialer.attempts.Load())
	})
}
