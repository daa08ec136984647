package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// replaceAhead is how long before its login expires a connection's successor is opened.
const replaceAhead = 15 * time.Second

// logIn has sarama do SASL on the open connection.
func (c *conn) logIn(addr string) error {
	socket := &loginSocket{Conn: c.socket}
	own := sarama.NewConfig() // With none of the user's other settings, and no metrics in their registry.
	own.Net, own.ClientID = c.dialer.config.Net, c.dialer.config.ClientID
	own.Net.Proxy.Enable, own.Net.Proxy.Dialer = true, socket
	own.Net.TLS.Enable, own.Net.TLS.Config = false, nil
	own.ApiVersionsRequest, own.Version = false, sarama.V1_0_0_0
	timed := c.offered[kmsg.SASLAuthenticate].most >= 1
	if timed {
		own.Version = sarama.V2_2_0_0 // It then sends version 1, whose answer says how long the login lasts.
	}

	broker := sarama.NewBroker(addr)
	err := broker.Open(own)
	if err == nil {
		_, err = broker.Connected()
		_ = broker.Close()
	}
	own.MetricRegistry.UnregisterAll()
	_ = c.socket.SetDeadline(time.Time{})
	if err != nil {
		return socket.explain(err, c.offered != nil || !own.Net.SASL.Handshake)
	}

	const header = 8 // The size and the correlation ID.
	last := kmsg.SASLAuthenticateResponse{Version: 1}
	if timed && len(socket.reply) > header && last.ReadFrom(socket.reply[header:]) == nil && last.SessionLifetimeMillis > 0 {
		lasts := time.Duration(min(last.SessionLifetimeMillis, (24*time.Hour).Milliseconds())) * time.Millisecond / 10 * 9
		c.expiresAt = time.Now().Add(lasts)
		c.replaceAt = c.expiresAt.Add(-min(lasts/2, replaceAhead))
	}
	return nil
}

// loginSocket is a connection as sarama has it for a login. sarama can't close it, and
// doesn't tell how long the login lasts, or whether an error was the socket's.
type loginSocket struct {
	net.Conn

	reply    []byte // The answer to the latest request.
	answered bool
	err      error
}

func (s *loginSocket) Dial(_, _ string) (net.Conn, error) { return s, nil }
func (s *loginSocket) Close() error                       { return nil }

func (s *loginSocket) Write(p []byte) (n int, err error) {
	s.reply = nil
	n, s.err = s.Conn.Write(p)
	return n, s.err
}

func (s *loginSocket) Read(p []byte) (n int, err error) {
	n, s.err = s.Conn.Read(p)
	s.reply, s.answered = append(s.reply, p[:n]...), s.answered || n > 0
	return n, s.err
}

// explain tells a failed login from a broker that can't be reached. Some brokers
// refuse a login by hanging up, but so does a load balancer with none behind it,
// so that counts only once the broker has answered, or if it had nothing to answer.
func (s *loginSocket) explain(err error, reached bool) error {
	switch {
	case s.err == nil:
		err = fmt.Errorf("SASL login: %w", err)
	case errors.Is(s.err, os.ErrDeadlineExceeded) || !reached && !s.answered:
		return err
	default:
		err = fmt.Errorf("it hung up on the SASL login, as it may for a wrong user or password: %w", err)
	}
	return &reading.Fault{State: reading.LoginFailed, Err: err}
}
