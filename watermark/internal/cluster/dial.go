package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/net/proxy"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// dialer opens connections as the user's sarama config says, to one cluster only.
type dialer struct {
	config    *sarama.Config
	formatter *kmsg.RequestFormatter
	identity  identity
	timeout   time.Duration // For a request.
	limit     time.Duration // For a connection with its login.
}

func newDialer(config *sarama.Config, timeout time.Duration) (*dialer, error) {
	own := sarama.NewConfig()
	if config != nil {
		*own = *config
		own.ClientID += "-headgate"
	} else {
		own.ClientID = "headgate"
	}
	// The tracker chooses its own versions, so it is not bound by the rules of an old one.
	if !own.Version.IsAtLeast(sarama.V2_8_0_0) {
		own.Version = sarama.V2_8_0_0
	}
	if err := own.Validate(); err != nil {
		return nil, err
	}
	if own.Net.Proxy.Enable && own.Net.Proxy.Dialer == nil {
		return nil, errors.New("a proxy is enabled, and Net.Proxy.Dialer is nil")
	}
	// A login takes seconds on some clouds. A connection with none is only two requests.
	limit := timeout
	if own.Net.SASL.Enable || own.Net.TLS.Enable || own.Net.Proxy.Enable {
		limit = max(10*time.Second, 5*timeout)
	}
	return &dialer{
		config:    own,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(own.ClientID)),
		timeout:   timeout,
		limit:     limit,
	}, nil
}

// open returns a connection that is logged in to our cluster. It closes when lifetime ends.
func (d *dialer) open(lifetime context.Context, addr string) (*conn, error) {
	ctx, cancel := context.WithCancel(lifetime)
	late := time.NewTimer(d.limit)
	defer late.Stop()

	c := &conn{dialer: d}
	done := make(chan error, 1)
	// A user's dialer or token provider may block where no socket can end it.
	go func() { done <- d.connect(ctx, cancel, c, addr) }()
	var err error
	select {
	case err = <-done:
		if err == nil {
			return c, nil
		}
	case <-late.C:
		err = fmt.Errorf("connecting and logging in: %w", noAnswer(d.limit))
	case <-lifetime.Done():
		err = lifetime.Err()
	}
	cancel()
	return nil, markTLS(err)
}

func (d *dialer) connect(ctx context.Context, cancel func(), c *conn, addr string) error {
	socket, err := d.dial(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	c.close = sync.OnceFunc(func() {
		_ = socket.Close()
		cancel()
	})
	context.AfterFunc(ctx, c.close)
	c.socket = d.secure(socket, addr)
	c.reader = bufio.NewReader(c.socket)

	steps := []func() error{c.negotiate}
	if sasl := d.config.Net.SASL; sasl.Enable {
		steps = append(steps, func() error { return c.logIn(addr) })
		if sasl.Version == sarama.SASLHandshakeV0 || !sasl.Handshake {
			slices.Reverse(steps) // These forms expect to come first.
		}
	}
	steps = append(steps, func() error { return c.greet(metadataRequest(nil), &kmsg.MetadataResponse{}) })
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	c.openedAt = time.Now()
	return nil
}

func (d *dialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	n := &d.config.Net
	if !n.Proxy.Enable {
		return (&net.Dialer{Timeout: n.DialTimeout, KeepAlive: n.KeepAlive, LocalAddr: n.LocalAddr}).DialContext(ctx, network, addr)
	}
	if dialer, ok := n.Proxy.Dialer.(proxy.ContextDialer); ok {
		return dialer.DialContext(ctx, network, addr)
	}
	return n.Proxy.Dialer.Dial(network, addr)
}

func (d *dialer) secure(socket net.Conn, addr string) net.Conn {
	if !d.config.Net.TLS.Enable {
		return socket
	}
	config := d.config.Net.TLS.Config.Clone()
	if config == nil {
		config = &tls.Config{}
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	return tls.Client(socket, config)
}

// markTLS makes a failed login of a certificate that we refuse, or of a TLS alert, by which the broker refuses ours.
func markTLS(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if op, ok := errors.AsType[*net.OpError](err); untrusted || ok && op.Op == "remote error" {
		return &reading.Fault{State: reading.LoginFailed, Err: err}
	}
	return err
}

// resolve returns the addresses to try for the seeds. Kerberos needs a broker's own name, and not an alias.
func (d *dialer) resolve(ctx context.Context, seeds []string) ([]string, error) {
	if !d.config.Net.ResolveCanonicalBootstrapServers {
		return slices.Clone(seeds), nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.limit)
	defer cancel()
	resolver := net.Resolver{Dial: d.dial}
	var addrs []string
	var failures error
	for _, seed := range seeds {
		host, port, _ := net.SplitHostPort(seed)
		ips, err := resolver.LookupHost(ctx, host)
		failures = errors.Join(failures, err)
		for _, ip := range ips {
			names, err := resolver.LookupAddr(ctx, ip)
			if failures = errors.Join(failures, err); len(names) > 0 {
				addrs = append(addrs, net.JoinHostPort(strings.TrimSuffix(names[0], "."), port))
			}
		}
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("with Net.ResolveCanonicalBootstrapServers, no broker has a name: %w", failures)
	}
	slices.Sort(addrs)
	return slices.Compact(addrs), nil
}

// negotiate asks which versions the broker speaks, whatever sarama's ApiVersionsRequest
// says. Every broker answers version 0 of this request: the Java client needs it.
func (c *conn) negotiate() error {
	var response kmsg.ApiVersionsResponse
	if err := c.greet(&kmsg.ApiVersionsRequest{}, &response); err != nil {
		return err
	}
	if response.ErrorCode != 0 {
		return fmt.Errorf("asking for its versions: %w", sarama.KError(response.ErrorCode))
	}
	c.offered = map[kmsg.Key]versionRange{}
	for _, k := range response.ApiKeys {
		c.offered[kmsg.Key(k.ApiKey)] = versionRange{k.MinVersion, k.MaxVersion}
	}
	return nil
}

// greet sends a request that is part of connecting.
func (c *conn) greet(r kmsg.Request, response kmsg.Response) error {
	if err := c.encode(r); err != nil {
		return err
	}
	response.SetVersion(r.GetVersion())
	return c.exchange(response, c.dialer.limit)
}
