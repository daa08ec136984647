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
	"slices"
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
	clusterID  string
	openedAt   time.Time
	generation int // This was its connector's generation when the attempt began.
	// A login may last for a time only. Both are zero if it doesn't.
	replaceAt, expiresAt time.Time
}

func newConn(socket net.Conn, cancel func(), addr string, identity *identity) *conn {
	return &conn{sarama: sarama.NewBroker(addr), socket: socket, identity: identity, close: sync.OnceFunc(func() {
		_ = socket.Close()
		cancel()
	})}
}

// greet logs in, and asks for the broker's versions. The connection closes when ctx ends.
func (c *conn) greet(ctx context.Context, user *sarama.Config) error {
	config := sarama.NewConfig() // With none of the user's other settings, and no metrics in their registry.
	config.Net, config.ClientID, config.Version = user.Net, user.ClientID, user.Version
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
		noHandshake := !sasl.Handshake || sasl.Mechanism == sarama.SASLTypeGSSAPI && !config.ApiVersionsRequest
		return loginError(err, noHandshake || replies.any.Load())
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
// for that, so the connection is replaced before. Should sarama rename the field, that call may fail.
func (c *conn) timeLogin() {
	if at := reflect.ValueOf(c.sarama).Elem().FieldByName("clientSessionReauthenticationTimeMs"); at.CanInt() && at.Int() > 0 {
		c.expiresAt = time.UnixMilli(at.Int())
		c.replaceAt = c.expiresAt.Add(-min(time.Until(c.expiresAt)/2, replaceAhead))
	}
}

// version returns the highest version of a request that both sides know.
func (c *conn) version(a *api) (int16, error) {
	if i := slices.IndexFunc(c.offered, func(k sarama.ApiVersionsResponseKey) bool { return k.ApiKey == a.key }); i >= 0 {
		if version := min(a.most, c.offered[i].MaxVersion); version >= max(a.least, c.offered[i].MinVersion) {
			return version, nil
		}
	}
	return 0, fmt.Errorf("it offers no %s request of version %d to %d", a.name, a.least, a.most)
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

// connError marks a hang-up. It makes a failed login of a certificate
// that we refuse, or of a TLS alert, by which the broker refuses ours.
func connError(err error) error {
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case is[*tls.CertificateVerificationError](err) || isOp && op.Op == "remote error":
		return marked{err, ErrLogin}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case isOp && op.Op != "dial" || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe):
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	return err
}

// loginError tells a failed login from a broker that can't be reached. Some brokers
// refuse a login by hanging up, but so does a load balancer with none behind it,
// so that counts only once the broker has answered, or if it had nothing to answer.
func loginError(cause error, reached bool) error {
	switch err := connError(cause); {
	case !reached || errors.Is(err, ErrLogin) || errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case errors.Is(err, errHungUp):
		return marked{fmt.Errorf("it hung up on the SASL login, as it may for a wrong user or password: %w", cause), ErrLogin}
	}
	return marked{fmt.Errorf("SASL login: %w", cause), ErrLogin}
}

// replySizes stands in for one of sarama's metrics, the only place where it shows whether a broker has answered.
type replySizes struct {
	metrics.NilHistogram

	any atomic.Bool
}

func (r *replySizes) Update(size int64) { r.any.CompareAndSwap(false, size > 0) }

// lentSocket is a socket as sarama has it. It would log the error of a second Close,
// and give up on a dialer's connection that has no deadlines, though we can close that.
type lentSocket struct{ net.Conn }

func (s lentSocket) Close() error                       { _ = s.Conn.Close(); return nil }
func (s lentSocket) SetReadDeadline(t time.Time) error  { _ = s.Conn.SetReadDeadline(t); return nil }
func (s lentSocket) SetWriteDeadline(t time.Time) error { _ = s.Conn.SetWriteDeadline(t); return nil }
