package faults_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// secured runs pipelines on a cluster with logins and ACLs.
type secured struct{ *rig.Secured }

func (c secured) pipeline(t *testing.T) *pipeline {
	p := newPipeline(t, c, 1)
	p.produce(0, 20)
	return p
}

// serve starts a service whose consumer has every right, so that only the tracker's rights are in question.
func (c secured) serve(p *pipeline, f rig.Form) *service { return c.serveAs(p, f, "") }

func (c secured) serveAs(p *pipeline, f rig.Form, group string) *service {
	return p.serve(f, setup{
		group:    group,
		tracker:  rig.WatchedTracker(p.t, c.TrackerConfig()),
		consumer: func(config *kafka.SubscriberConfig) { c.Login(config.OverwriteSaramaConfig, rig.OperatorUser) },
	})
}

func TestDescribeIsDeniedAndThenGranted(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster := secured{rig.NewSecured(t)}
		describeIsDenied(t, cluster, f)
	})
}

// describeIsDenied starts with no rights, ends with Describe alone, and takes each right away in between.
func describeIsDenied(t *testing.T, cluster secured, f rig.Form) {
	p := cluster.pipeline(t)
	p.commit(0, 5)
	s := cluster.serve(p, f)
	lacks := func(offset int64, kind, name string) {
		t.Helper()
		rig.Eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, s.standing(0).Detail, "Describe on "+kind+` "`+name+`"`)
		})
		p.holds(0, offset, watermark.StateNotAuthorized)
	}
	onTopic, onGroup := rig.Right(kadm.OpDescribe).Topics(p.topic), rig.Right(kadm.OpDescribe).Groups(p.dependency)

	lacks(0, "topic", p.topic)
	cluster.Grant(t, onTopic)
	lacks(0, "group", p.dependency)
	cluster.Grant(t, onGroup)
	p.holds(0, 5, watermark.StateBehind)

	cluster.Revoke(t, onGroup)
	lacks(5, "group", p.dependency)
	p.commit(0, 10)
	p.withholds(0, 5, time.Second)
	cluster.Grant(t, onGroup)
	p.holds(0, 10, watermark.StateBehind)

	cluster.Revoke(t, onTopic)
	lacks(10, "topic", p.topic)
	p.commit(0, 15)
	p.withholds(0, 10, 2*time.Second)
	cluster.Grant(t, onTopic)
	p.holds(0, 15, watermark.StateBehind)
	p.finish()
}

func TestABadLoginIsRefusedAtTheStart(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster := secured{rig.NewSecured(t)}
		// The embedded broker hangs up on a wrong password, where Apache Kafka says why.
		assert.ErrorContains(t, badLoginIsRefused(t, cluster), "SASL")
	})
}

// badLoginIsRefused returns the error for a wrong password.
func badLoginIsRefused(t *testing.T, cluster secured) error {
	attempt := func(spoil func(*sarama.Config)) error {
		config := cluster.TrackerConfig()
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
			return rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.SASLAuthenticateResponse) error {
				reply.ErrorCode = kerr.SaslAuthenticationFailed.Code
				return nil
			})
		},
		"certificate": func(t *testing.T, _ *faulty.Cluster, certificate *atomic.Pointer[tls.Certificate]) func() {
			trusted := certificate.Swap(rig.SelfSigned(t))
			return func() { certificate.Store(trusted) }
		},
	} {
		t.Run(detail, func(t *testing.T) {
			rig.InBubbles(t, func(t *testing.T, f rig.Form) {
				cluster := secured{rig.NewSecured(t)}
				brokers, certificate := cluster.Faulty, &cluster.Certificate
				p := cluster.pipeline(t)
				cluster.Grant(t, rig.Right(kadm.OpDescribe).Topics(p.topic).Groups(p.dependency))
				s := cluster.serve(p, f)
				p.advance(5)

				// Only a new connection logs in, so each that is open has to go.
				mend := spoil(t, brokers, certificate)
				stopResetting := rig.OnTrackerReply(brokers, func(faulty.Call, *kmsg.OffsetFetchResponse) error { return rig.ErrReset })
				p.holds(0, 5, watermark.StateLoginFailed)
				assert.Contains(t, s.standing(0).Detail, detail)

				stopResetting()
				mend()
				p.releasesBy(0, 9, p.commit(0, 10).Add(rig.Promptly))
				p.finish()
			})
		})
	}
}
