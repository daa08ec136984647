package rig

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/headgate/headgate/testing/internal/bubble"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/watermark"
)

// The logins of a secured cluster. The operator has every right, and the tracker's user has none until it is granted.
const (
	OperatorUser = "operator"
	TrackerUser  = "tracker"
	Password     = "for-tests-only"
)

// SelfSigned returns a new certificate for the loopback address.
func SelfSigned(t testing.TB) *tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kafka"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// Secured is a cluster with SASL over TLS, and ACLs. The test kit can't log in,
// so Secured has the kit's most used methods itself.
type Secured struct {
	*Operator

	// Faulty is nil on Apache Kafka.
	Faulty *faulty.Cluster
	// Certificate is what a faulty cluster's brokers present, for a test to replace.
	Certificate atomic.Pointer[tls.Certificate]

	trust *tls.Config
}

// NewSecured starts a faulty cluster.
func NewSecured(t testing.TB) *Secured {
	t.Helper()
	s := &Secured{}
	s.Certificate.Store(SelfSigned(t))
	s.Faulty = faulty.Start(t,
		&tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.Certificate.Load(), nil }},
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", OperatorUser, Password), kfake.User("PLAIN", TrackerUser, Password))
	s.connect(t, s.Faulty.ListenAddrs())
	return s
}

func (s *Secured) connect(t testing.TB, brokers []string) {
	s.trust = &tls.Config{RootCAs: x509.NewCertPool()}
	s.trust.RootCAs.AddCert(s.Certificate.Load().Leaf)
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := faulty.Dialer{}.DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return tls.Client(conn, &tls.Config{RootCAs: s.trust.RootCAs, ServerName: "127.0.0.1"}), nil
	}
	s.Operator = NewOperator(t, brokers, kgo.Dialer(dial), kgo.SASL(plain.Auth{User: OperatorUser, Pass: Password}.AsMechanism()))
}

// Login sets a config to log in as the user, and returns it.
func (s *Secured) Login(config *sarama.Config, user string) *sarama.Config {
	config.Net.TLS.Enable, config.Net.TLS.Config = true, s.trust
	config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, user, Password
	return bubble.Configure(config)
}

// TrackerConfig logs in as TrackerUser, with TrackerID.
func (s *Secured) TrackerConfig() watermark.Config {
	return watermark.Config{Brokers: s.brokers, OverwriteSaramaConfig: s.Login(kafka.DefaultSaramaSubscriberConfig(), TrackerUser)}
}

// Right allows TrackerUser the operations. Add the topics or groups.
func Right(operations ...kadm.ACLOperation) *kadm.ACLBuilder {
	return kadm.NewACLs().Allow("User:" + TrackerUser).AllowHosts("*").Operations(operations...).ResourcePatternType(kadm.ACLPatternLiteral)
}

// Grant adds a right.
func (s *Secured) Grant(t testing.TB, right *kadm.ACLBuilder) {
	t.Helper()
	results, err := s.Admin.CreateACLs(t.Context(), right)
	require.NoError(t, err)
	for _, result := range results {
		require.NoError(t, result.Err)
	}
}

// Revoke takes one right away.
func (s *Secured) Revoke(t testing.TB, right *kadm.ACLBuilder) {
	t.Helper()
	results, err := s.Admin.DeleteACLs(t.Context(), right)
	require.NoError(t, err)
	require.Len(t, results, 1)
	require.Len(t, results[0].Deleted, 1)
}

// Brokers returns the addresses that want a login.
func (s *Secured) Brokers() []string { return s.brokers }

// Group returns a unique group name.
func (s *Secured) Group(_ testing.TB, name string) string { return name + "-" + rand.Text() }

// Topic creates a topic with a unique name.
func (s *Secured) Topic(t testing.TB, partitions int) string {
	t.Helper()
	topic := "topic-" + rand.Text()
	s.CreateTopic(t, topic, partitions, nil)
	return topic
}

// Produce appends n empty records.
func (s *Secured) Produce(t testing.TB, topic string, partition int32, n int) {
	t.Helper()
	for range n {
		s.Write(t, &kgo.Record{Topic: topic, Partition: partition})
	}
}

// Commit sets a group's offset.
func (s *Secured) Commit(t testing.TB, group, topic string, partition int32, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	Insist(t, func(ctx context.Context) error { return s.Admin.CommitAllOffsets(ctx, group, offsets) })
}

// Committed returns a group's offset, or -1.
func (s *Secured) Committed(t testing.TB, group, topic string, partition int32) int64 {
	t.Helper()
	offsets, err := s.Admin.FetchOffsets(t.Context(), group)
	require.NoError(t, err)
	if committed, ok := offsets.Lookup(topic, partition); ok {
		return committed.At
	}
	return -1
}
