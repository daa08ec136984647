package kafkaconn_test

import (
	"errors"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

type tokens func() error

func (f tokens) Token() (*sarama.AccessToken, error) { return &sarama.AccessToken{Token: "token"}, f() }

func withTokens(f tokens) *sarama.Config {
	config := sarama.NewConfig()
	config.Net.SASL.Enable = true
	config.Net.SASL.Mechanism = sarama.SASLTypeOAuth
	config.Net.SASL.TokenProvider = f
	return config
}

func withPassword(version int16) *sarama.Config {
	config := sarama.NewConfig()
	config.ApiVersionsRequest = false // sarama insists, for version 0.
	sasl := &config.Net.SASL
	sasl.Enable = true
	sasl.Version = version
	sasl.User = "tracker"
	sasl.Password = "mistyped"
	return config
}

// welcoming returns a broker that takes any login of SASL version 1, for that long.
func welcoming(t *testing.T, lifetime time.Duration) faulty.Single {
	broker := startBroker(t)
	faulty.Answer(broker, func(*kmsg.SASLHandshakeRequest) kmsg.Response { return &kmsg.SASLHandshakeResponse{} })
	faulty.Answer(broker, func(*kmsg.SASLAuthenticateRequest) kmsg.Response {
		return &kmsg.SASLAuthenticateResponse{SessionLifetimeMillis: lifetime.Milliseconds()}
	})
	return broker
}

// refusing is a connection that breaks at its second request. In version 0 of
// SASL that is the password, which is no Kafka request, and a broker refuses it so.
type refusing struct {
	*net.TCPConn

	requests int
}

func (c *refusing) Write(p []byte) (int, error) {
	c.requests++
	if c.requests > 1 {
		return len(p), c.CloseRead()
	}
	return c.TCPConn.Write(p)
}

func TestEveryErrorOfALoginIsAFailedLogin(t *testing.T) {
	t.Parallel()
	kerberos := sarama.NewConfig()
	kerberos.Net.SASL.Enable = true
	kerberos.Net.SASL.Mechanism = sarama.SASLTypeGSSAPI
	kerberos.Net.SASL.GSSAPI = sarama.GSSAPIConfig{
		AuthType: sarama.KRB5_USER_AUTH, KerberosConfigPath: filepath.Join(t.TempDir(), "krb5.conf"),
		ServiceName: "kafka", Username: "tracker", Password: "mistyped", Realm: "EXAMPLE.COM",
	}
	oldForm := withPassword(sarama.SASLHandshakeV0)
	oldForm.Net.Proxy = withDialer(func(network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		socket, _ := conn.(*net.TCPConn)
		return &refusing{TCPConn: socket}, err
	}).Net.Proxy
	for cause, config := range map[string]*sarama.Config{
		"the role has expired":   withTokens(func() error { return errors.New("the role has expired") }),
		"krb5.conf":              kerberos,
		"wrong user or password": oldForm,
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			_, err := newClient(t, welcoming(t, 0), config).Metadata(t.Context())
			require.ErrorContains(t, err, cause)
			assert.ErrorIs(t, err, kafkaconn.ErrLogin)
			assert.NotContains(t, err.Error(), "mistyped")
		})
	}
}

// A load balancer with no broker behind it does so.
func TestHangingUpBeforeAnyAnswerIsNoFailedLogin(t *testing.T) {
	t.Parallel()
	for _, version := range []int16{sarama.SASLHandshakeV0, sarama.SASLHandshakeV1} {
		broker := startBroker(t)
		broker.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
			broker.KeepControl()
			return nil, errors.New("hang up"), true
		})
		_, err := newClient(t, broker, withPassword(version)).Metadata(t.Context())
		require.Error(t, err)
		assert.NotErrorIs(t, err, kafkaconn.ErrLogin, "SASL version %d: %v", version, err)
	}
}

func TestALoginIsReplacedBeforeItExpires(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const lifetime, connectTime = time.Minute, 5 * time.Second
		var logins, dials atomic.Int32
		config := withTokens(func() error {
			logins.Add(1)
			return nil
		})
		config.Net.Proxy = withDialer(func(network, addr string) (net.Conn, error) {
			dials.Add(1)
			time.Sleep(connectTime)
			return faulty.Dialer{}.Dial(network, addr)
		}).Net.Proxy
		client := connect(t, welcoming(t, lifetime), config)

		began := time.Now()
		const calls = 170
		for range calls {
			time.Sleep(time.Second)
			_, err := client.Metadata(t.Context())
			require.NoError(t, err)
		}
		assert.Equal(t, calls*time.Second, time.Since(began), "no call waits for a connection")
		assert.GreaterOrEqual(t, logins.Load(), int32(4))
		assert.LessOrEqual(t, logins.Load(), dials.Load(), "sarama never logs in again within a call")
		assert.LessOrEqual(t, dials.Load(), int32(5))
	})
}
