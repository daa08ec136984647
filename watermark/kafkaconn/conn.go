package kafkaconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
)

// replaceAhead is how long before its login expires a connection's successor is opened.
const replaceAhead = 15 * time.Second

// conn is a sarama.Broker that can be closed at any moment. sarama's own calls
// take no context, and its Close waits for a read or a login in progress.
type conn struct {
	sarama   *sarama.Broker
	socket   net.Conn
	close    func()
	identity *identity

	offered    []sarama.ApiVersionsResponseKey
	clusterID  string // The latest metadata on this connection gave it.
	generation int    // This was its connector's generation when the attempt began.
	openedAt   time.Time

	// A broker may limit how long a login lasts. Both times are zero if it doesn't.
	replaceAt time.Time
	expiresAt time.Time
}

func newConn(socket net.Conn, cancel func(), addr string, identity *identity) *conn {
	closeOnce := sync.OnceFunc(func() {
		_ = socket.Close()
		cancel()
	})
	return &conn{sarama: sarama.NewBroker(addr), socket: socket, close: closeOnce, identity: identity}
}

// greet logs in, and asks for the broker's versions. The connection closes when ctx ends.
func (c *conn) greet(ctx context.Context, user *sarama.Config) error {
	// A new config has none of the user's other settings, and puts no metrics in their registry.
	config := sarama.NewConfig()
	config.Net = user.Net
	config.ClientID = user.ClientID
	config.Version = user.Version
	setDialer(config, func(_, _ string) (net.Conn, error) { return lentSocket{c.socket}, nil })
	// sarama needs the versions only to log in, and the older forms of login expect to come first.
	sasl := config.Net.SASL
	config.ApiVersionsRequest = sasl.Enable && sasl.Handshake && sasl.Version != sarama.SASLHandshakeV0
	replies := &replySizes{}
	_ = config.MetricRegistry.Register("response-size", replies)

	err := c.sarama.Open(config)
	context.AfterFunc(ctx, func() {
		c.close()
		_ = c.sarama.Close()
		config.MetricRegistry.UnregisterAll()
	})
	if err != nil {
		return err
	}
	if _, err := c.sarama.Connected(); err != nil {
		kerberosComesFirst := sasl.Mechanism == sarama.SASLTypeGSSAPI && !config.ApiVersionsRequest
		nothingToAnswer := !sasl.Handshake || kerberosComesFirst
		return loginError(err, nothingToAnswer || replies.seen.Load())
	}
	c.timeLogin()

	// sarama keeps what it learns to itself. Every broker answers version 0: the Java client needs it.
	versions, err := c.sarama.ApiVersions(&sarama.ApiVersionsRequest{})
	if err != nil {
		return connError(err)
	}
	if versions.ErrorCode != 0 {
		return fmt.Errorf("asking for its versions: %w", sarama.KError(versions.ErrorCode))
	}
	c.offered = versions.ApiKeys
	return nil
}

// identify asks for the broker's cluster, and fails unless that is the client's.
func (c *conn) identify() error {
	version, err := c.version(apiMetadata)
	if err != nil {
		return err
	}
	_, err = c.exchange(metadataRequest(nil).send, version)
	c.openedAt = time.Now()
	return err
}

// loginExpired reports whether sarama would log in again within the next request.
func (c *conn) loginExpired() bool {
	return !c.expiresAt.IsZero() && time.Now().After(c.expiresAt)
}

// needsSuccessor reports whether the login is about to expire. It says so only once.
func (c *conn) needsSuccessor() bool {
	if c.replaceAt.IsZero() || time.Now().Before(c.replaceAt) {
		return false
	}
	c.replaceAt = time.Time{}
	return true
}

// timeLogin notes when sarama would log in again. It would do so inside a call, which has no time
// for that, so the connection is replaced sooner. Should sarama rename the field, that call may fail.
func (c *conn) timeLogin() {
	at := reflect.ValueOf(c.sarama).Elem().FieldByName("clientSessionReauthenticationTimeMs")
	if !at.CanInt() || at.Int() <= 0 {
		return
	}
	c.expiresAt = time.UnixMilli(at.Int())
	ahead := min(time.Until(c.expiresAt)/2, replaceAhead)
	c.replaceAt = c.expiresAt.Add(-ahead)
}

// version returns the highest version of a request that both sides know.
func (c *conn) version(a *api) (int16, error) {
	for _, offered := range c.offered {
		lowest := max(a.minVersion, offered.MinVersion)
		highest := min(a.maxVersion, offered.MaxVersion)
		if offered.ApiKey == a.key && highest >= lowest {
			return highest, nil
		}
	}
	return 0, fmt.Errorf("it offers no %s request of version %d to %d", a.name, a.minVersion, a.maxVersion)
}

// exchange sends a request, and lets no metadata through from another cluster. After an error the connection is of no use.
func (c *conn) exchange(send sender, version int16) (reply, error) {
	r, err := send(c.sarama, version)
	if err != nil {
		return r, connError(err)
	}
	r.from = c.sarama.Addr()
	if r.metadata == nil {
		return r, nil
	}
	c.clusterID = clusterIDIn(r.metadata)
	return r, c.identity.check(r.from, c.clusterID)
}

// connError marks a hang-up as errHungUp, and a refused certificate as ErrLogin.
func connError(err error) error {
	var operation string
	if op, ok := errors.AsType[*net.OpError](err); ok {
		operation = op.Op
	}
	weRefused := is[*tls.CertificateVerificationError](err)
	brokerRefused := operation == "remote error" // That is a TLS alert.
	socketFailed := operation != "" && operation != "dial"
	streamEnded := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
	switch {
	case weRefused, brokerRefused:
		return marked{err, ErrLogin}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case socketFailed, streamEnded:
		return fmt.Errorf("%w: %w", errHungUp, err)
	default:
		return err
	}
}

// loginError tells a failed login from a broker that can't be reached. Some brokers refuse a login by hanging
// up, but so does a load balancer with no broker behind it. So a failure counts only if a broker was reached.
func loginError(cause error, reached bool) error {
	err := connError(cause)
	switch {
	case !reached, errors.Is(err, ErrLogin), errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case errors.Is(err, errHungUp):
		return marked{fmt.Errorf("it hung up on the SASL login, as it may for a wrong user or password: %w", cause), ErrLogin}
	default:
		return marked{fmt.Errorf("SASL login: %w", cause), ErrLogin}
	}
}

// replySizes stands in for one of sarama's metrics, the only place where it shows whether a broker has answered.
type replySizes struct {
	metrics.NilHistogram

	seen atomic.Bool
}

func (r *replySizes) Update(size int64) { r.seen.CompareAndSwap(false, size > 0) }

// lentSocket is our socket as sarama gets it, with some errors hidden. sarama would log the error of
// a second Close. It would also give up on a dialer's connection that has no deadlines, which we don't need.
type lentSocket struct{ net.Conn }

func (s lentSocket) Close() error {
	_ = s.Conn.Close()
	return nil
}

func (s lentSocket) SetReadDeadline(t time.Time) error {
	_ = s.Conn.SetReadDeadline(t)
	return nil
}

func (s lentSocket) SetWriteDeadline(t time.Time) error {
	_ = s.Conn.SetWriteDeadline(t)
	return nil
}
