package owngroup

import (
	"context"
	"net"

	"github.com/IBM/sarama"
	"golang.org/x/net/proxy"
)

// connection is a sarama.Broker that can be closed at any moment. sarama's own
// calls take no context, and its Close waits for a read or a login in progress.
type connection struct {
	broker *sarama.Broker
	hangUp context.CancelFunc
}

// open starts to connect and log in. The first request waits for that, and gets its error.
func open(addr string, config sarama.Config) (*connection, error) {
	life, hangUp := context.WithCancel(context.Background())
	dialer := dialerOf(&config)
	setDialer(&config, func(network, addr string) (net.Conn, error) {
		socket, err := dialer.DialContext(life, network, addr)
		if err == nil {
			context.AfterFunc(life, func() { _ = socket.Close() })
		}
		return socket, err
	})
	// Closing a broker unregisters metrics whose names the subscriber's own share.
	config.MetricRegistry = sarama.NewConfig().MetricRegistry
	c := &connection{broker: sarama.NewBroker(addr), hangUp: hangUp}
	if err := c.broker.Open(&config); err != nil {
		hangUp()
		return nil, err
	}
	return c, nil
}

func (c *connection) close() {
	c.hangUp()
	go func() { _ = c.broker.Close() }() // It may wait for the user's token provider.
}

// exchange returns when ctx ends, answered or not. After an error the connection must be closed.
func exchange[R any](ctx context.Context, c *connection, request func(*sarama.Broker) (*R, error)) (*R, error) {
	var response *R
	done := make(chan error, 1)
	go func() {
		var err error
		response, err = request(c.broker)
		done <- err
	}()
	select {
	case err := <-done:
		return response, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// describe asks for the cluster's ID and brokers, and for these topics only. It creates none.
func describe(version sarama.KafkaVersion, topics ...string) func(*sarama.Broker) (*sarama.MetadataResponse, error) {
	request := sarama.NewMetadataRequest(version, nil)
	request.Topics = append([]string{}, topics...) // Nil would ask for all.
	return func(b *sarama.Broker) (*sarama.MetadataResponse, error) { return b.GetMetadata(request) }
}

// dialerOf returns the dialer that sarama would use.
func dialerOf(config *sarama.Config) proxy.ContextDialer {
	if d := config.Net.Proxy.Dialer; config.Net.Proxy.Enable {
		return proxy.NewPerHost(d, d) // This gives any dialer a DialContext.
	}
	return &net.Dialer{Timeout: config.Net.DialTimeout, KeepAlive: config.Net.KeepAlive, LocalAddr: config.Net.LocalAddr}
}

type dialFunc func(network, addr string) (net.Conn, error)

func (f dialFunc) Dial(network, addr string) (net.Conn, error) { return f(network, addr) }

func setDialer(config *sarama.Config, dial dialFunc) {
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, dial
}
