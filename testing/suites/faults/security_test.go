package faults_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/watermark"
)

// The logins of a secured cluster. The operator has every right, and the tracker's user has none until it is granted.
const (
	operator    = "operator"
	trackerUser = "tracker"
	password    = "for-tests-only"
)

// selfSigned returns a new certificate for the loopback address.
func selfSigned(t *testing.T) *tls.Certificate {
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

// secured is a cluster with SASL over TLS, and ACLs.
type secured struct {
	admin

	trust *tls.Config
}

func newSecured(t *testing.T, brokers []string, certificate *tls.Certificate) secured {
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(certificate.Leaf)
	return secured{newAdmin(t, brokers, kgo.DialTLSConfig(trust), kgo.SASL(plain.Auth{User: operator, Pass: password}.AsMechanism())), trust}
}

// embeddedSecured also returns the certificate that the brokers present, for a test to replace.
func embeddedSecured(t *testing.T) (*faulty.Cluster, secured, *atomic.Pointer[tls.Certificate]) {
	var certificate atomic.Pointer[tls.Certificate]
	certificate.Store(selfSigned(t))
	cluster := faulty.Start(t,
		&tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate.Load(), nil }},
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", operator, password), kfake.User("PLAIN", trackerUser, password))
	return cluster, newSecured(t, cluster.ListenAddrs(), certificate.Load()), &certificate
}

func (c secured) login(config *sarama.Config, user string) *sarama.Config {
	config.Net.TLS.Enable, config.Net.TLS.Config = true, c.trust
	config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, user, password
	return config
}

func (c secured) trackerConfig() watermark.Config {
	return watermark.Config{Brokers: c.brokers, OverwriteSaramaConfig: c.login(kafka.DefaultSaramaSubscriberConfig(), trackerUser)}
}

func (c secured) pipeline(t *testing.T) *pipeline {
	p := newPipeline(t, c, 1)
	p.produce(0, 20)
	return p
}

// serve starts a service whose consumer has every right, so that only the tracker's rights are in question.
func (c secured) serve(p *pipeline, f form) *service { return c.serveAs(p, f, "") }

func (c secured) serveAs(p *pipeline, f form, group string) *service {
	return p.serve(f, setup{
		group:    group,
		tracker:  newTracker(p.t, c.trackerConfig()),
		consumer: func(config *kafka.SubscriberConfig) { c.login(config.OverwriteSaramaConfig, operator) },
	})
}

func describeRight() *kadm.ACLBuilder {
	return kadm.NewACLs().Allow("User:" + trackerUser).AllowHosts("*").Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral)
}

func (c secured) grant(t *testing.T, right *kadm.ACLBuilder) {
	t.Helper()
	results, err := c.CreateACLs(t.Context(), right)
	require.NoError(t, err)
	for _, result := range results {
		require.NoError(t, result.Err)
	}
}

func (c secured) revoke(t *testing.T, right *kadm.ACLBuilder) {
	t.Helper()
	results, err := c.DeleteACLs(t.Context(), right)
	require.NoError(t, err)
	require.Len(t, results, 1)
	require.Len(t, results[0].Deleted, 1)
}

func TestDescribeIsDeniedAndThenGranted(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		_, cluster, _ := embeddedSecured(t)
		describeIsDenied(t, cluster, f)
	})
}

// describeIsDenied starts with no rights, ends with Describe alone, and takes each right away in between.
func describeIsDenied(t *testing.T, cluster secured, f form) {
	p := cluster.pipeline(t)
	p.commit(0, 5)
	s := cluster.serve(p, f)
	lacks := func(offset int64, kind, name string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Contains(c, s.standing(0).Detail, "Describe on "+kind+` "`+name+`"`)
		}, patience, tick)
		p.holds(0, offset, watermark.StateNotAuthorized)
	}
	onTopic, onGroup := describeRight().Topics(p.topic), describeRight().Groups(p.dependency)

	lacks(0, "topic", p.topic)
	cluster.grant(t, onTopic)
	lacks(0, "group", p.dependency)
	cluster.grant(t, onGroup)
	p.holds(0, 5, watermark.StateBehind)

	cluster.revoke(t, onGroup)
	lacks(5, "group", p.dependency)
	p.commit(0, 10)
	p.withholds(0, 5, time.Second)
	cluster.grant(t, onGroup)
	p.holds(0, 10, watermark.StateBehind)

	cluster.revoke(t, onTopic)
	lacks(10, "topic", p.topic)
	p.commit(0, 15)
	p.withholds(0, 10, 2*time.Second)
	cluster.grant(t, onTopic)
	p.holds(0, 15, watermark.StateBehind)
	p.finish()
}

func TestABadLoginIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	_, cluster, _ := embeddedSecured(t)
	// The embedded broker hangs up on a wrong password, where Apache Kafka says why.
	assert.ErrorContains(t, badLoginIsRefused(t, cluster), "SASL")
}

// badLoginIsRefused returns the error for a wrong password.
func badLoginIsRefused(t *testing.T, cluster secured) error {
	attempt := func(spoil func(*sarama.Config)) error {
		config := cluster.trackerConfig()
		config.MaxAge, config.Timeout = time.Minute, 10*time.Second
		spoil(config.OverwriteSaramaConfig)
		tracker, err := watermark.NewTracker(config, nil)
		if err == nil {
			require.NoError(t, tracker.Close())
		}
		return err
	}
	require.NoError(t, attempt(func(*sarama.Config) {}))

	err := attempt(func(c *sarama.Config) { c.Net.TLS.Config = &tls.Config{RootCAs: x509.NewCertPool()} })
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	assert.True(t, untrusted, "%v", err)

	assert.ErrorContains(t, attempt(func(c *sarama.Config) { c.Net.TLS.Enable, c.Net.TLS.Config = false, nil }), "TLS")
	assert.ErrorContains(t, attempt(func(c *sarama.Config) { c.Net.SASL.Enable = false }), "SASL")

	err = attempt(func(c *sarama.Config) { c.Net.SASL.Password = "mistyped" })
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "mistyped")
	return err
}

func TestALoginStopsWorking(t *testing.T) {
	t.Parallel()
	for detail, spoil := range map[string]func(*testing.T, *faulty.Cluster, *atomic.Pointer[tls.Certificate]) (mend func()){
		"SASL": func(_ *testing.T, cluster *faulty.Cluster, _ *atomic.Pointer[tls.Certificate]) func() {
			return onTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.SASLAuthenticateResponse) error {
				reply.ErrorCode = kerr.SaslAuthenticationFailed.Code
				return nil
			})
		},
		"certificate": func(t *testing.T, _ *faulty.Cluster, certificate *atomic.Pointer[tls.Certificate]) func() {
			trusted := certificate.Swap(selfSigned(t))
			return func() { certificate.Store(trusted) }
		},
	} {
		t.Run(detail, func(t *testing.T) {
			eachForm(t, func(t *testing.T, f form) {
				brokers, cluster, certificate := embeddedSecured(t)
				p := cluster.pipeline(t)
				cluster.grant(t, describeRight().Topics(p.topic).Groups(p.dependency))
				s := cluster.serve(p, f)
				p.advance(5)

				// Only a new connection logs in, so each that is open has to go.
				mend := spoil(t, brokers, certificate)
				stopResetting := onTrackerReply(brokers, func(faulty.Call, *kmsg.OffsetFetchResponse) error { return errReset })
				p.holds(0, 5, watermark.StateLoginFailed)
				assert.Contains(t, s.standing(0).Detail, detail)

				stopResetting()
				mend()
				p.releasesBy(0, 9, p.commit(0, 10).Add(promptly))
				p.finish()
			})
		})
	}
}
