package kafkaconn_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

type dialFunc func(network, addr string) (net.Conn, error)

func (f dialFunc) Dial(network, addr string) (net.Conn, error) { return f(network, addr) }

func withDialer(f dialFunc) *sarama.Config {
	config := sarama.NewConfig()
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = f
	return config
}

func TestASeedIsDialledByItsCanonicalName(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	seed := broker.ListenAddrs()[0]
	ip, port, _ := net.SplitHostPort(seed)
	names, err := net.DefaultResolver.LookupAddr(t.Context(), ip)
	require.NoError(t, err, "the hosts file names the loopback address")
	canonical := net.JoinHostPort(strings.TrimSuffix(names[0], "."), port)

	config := withDialer(func(network, addr string) (net.Conn, error) {
		if addr != canonical {
			return nil, errors.New("no principal has that name")
		}
		return net.Dial(network, seed)
	})
	_, err = newClient(t, broker, config).Metadata(t.Context())
	require.ErrorContains(t, err, "no principal")

	config.Net.ResolveCanonicalBootstrapServers = true
	_, err = newClient(t, broker, config).Metadata(t.Context())
	assert.NoError(t, err)
}

// noticing is a listener that tells where its first connection came from.
type noticing struct {
	net.Listener

	from chan net.Addr
}

func (l noticing) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && len(l.from) == 0 {
		l.from <- conn.RemoteAddr()
	}
	return conn, err
}

func TestConnectionsComeFromLocalAddr(t *testing.T) {
	t.Parallel()
	from := make(chan net.Addr, 1)
	broker := startBroker(t, kfake.ListenFn(func(network, addr string) (net.Listener, error) {
		listener, err := net.Listen(network, addr)
		return noticing{listener, from}, err
	}))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	config := sarama.NewConfig()
	config.Net.LocalAddr = free.Addr()
	connect(t, broker, config)
	assert.Equal(t, free.Addr().String(), (<-from).String())
}

func TestAShorterReadTimeoutBoundsARequest(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		broker := startBroker(t)
		config := sarama.NewConfig()
		config.Net.ReadTimeout = time.Second
		neverAnswer(broker, kmsg.OffsetFetch)
		began := time.Now()
		_, _, err := connect(t, broker, config).Commits(t.Context(), "graph", firstPartition)
		assert.ErrorContains(t, err, "no answer within 1s")
		assert.Equal(t, time.Second, time.Since(began))
	})
}

// It is on real time, since a bubble needs a dialer, with which connecting has ten seconds.
func TestABrokerThatAnswersInTimeCanBeConnectedTo(t *testing.T) {
	t.Parallel()
	const limit = time.Second
	broker := startBroker(t)
	broker.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		time.Sleep(limit * 55 / 100)
		return nil, nil, false
	})
	client := clientOf(t, kafkaconn.Config{Brokers: broker.ListenAddrs(), Timeout: limit})
	rig.Insist(t, func(ctx context.Context) error {
		_, err := client.Metadata(ctx)
		return err
	})
}

func TestAProxyWithNoDialerIsRefused(t *testing.T) {
	t.Parallel()
	config := sarama.NewConfig()
	config.Net.Proxy.Enable = true
	_, err := kafkaconn.New(kafkaconn.Config{Sarama: config, Timeout: timeout})
	assert.ErrorContains(t, err, "Net.Proxy.Dialer")
}
