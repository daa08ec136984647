//go:build apache

package faults_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/testing/testdata/apache"
	"github.com/headgate/headgate/watermark"
)

func startApache(t *testing.T, config apache.Config) *apache.Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cluster, err := apache.Start(ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return cluster
}

// sessionLifetime is how long the broker lets a login last.
const sessionLifetime = 5 * time.Second

// startSecuredApache starts one broker, whose plain listener has every right.
func startSecuredApache(t *testing.T) (plain string, cluster secured) {
	certificate := selfSigned(t)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	require.NoError(t, err)
	broker := startApache(t, apache.Config{SecureProtocol: "SASL_SSL", Properties: map[string]string{
		"ssl.keystore.type":              "PEM",
		"ssl.keystore.key":               string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"ssl.keystore.certificate.chain": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})),
		"sasl.enabled.mechanisms":        "PLAIN",
		"listener.name.secure.plain.sasl.jaas.config": fmt.Sprintf(
			"org.apache.kafka.common.security.plain.PlainLoginModule required user_%s=%q user_%s=%q;", operator, password, trackerUser, password),
		"connections.max.reauth.ms":       fmt.Sprint(sessionLifetime.Milliseconds()),
		"authorizer.class.name":           "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                     "User:ANONYMOUS;User:" + operator,
		"log.retention.check.interval.ms": "500",
	}}).Brokers[0]
	return broker.Addr, newSecured(t, []string{broker.SecureAddr}, certificate)
}

func TestApacheWithOneBroker(t *testing.T) {
	plain, cluster := startSecuredApache(t)
	fresh := func(t *testing.T) *pipeline {
		p := newPipeline(t, connect(t, plain), 1)
		p.produce(0, 20)
		return p
	}

	scenarios := map[string]func(*pipeline, form){
		"the topic is recreated":  topicIsRecreated,
		"the topic is deleted":    topicIsDeleted,
		"the group is deleted":    groupIsDeleted,
		"a commit beyond the end": beyondTheEnd["while a message is held"],
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			eachForm(t, func(t *testing.T, f form) { scenario(fresh(t), f) })
		})
	}
	t.Run("Describe is denied and then granted", func(t *testing.T) {
		eachForm(t, func(t *testing.T, f form) { describeIsDenied(t, cluster, f) })
	})
	t.Run("CatchUp's rights", func(t *testing.T) {
		t.Parallel()
		catchUpRights(t, cluster)
	})
	t.Run("a bad login", func(t *testing.T) {
		t.Parallel()
		assert.ErrorIs(t, badLoginIsRefused(t, cluster), sarama.ErrSASLAuthenticationFailed)
	})
	t.Run("version 0 of SASL", func(t *testing.T) {
		t.Parallel()
		config := cluster.trackerConfig()
		own := config.OverwriteSaramaConfig
		own.ApiVersionsRequest, own.Net.SASL.Version = false, sarama.SASLHandshakeV0
		assert.NotEmpty(t, newTracker(t, config).ClusterID())
		own.Net.SASL.Password = "mistyped"
		_, err := watermark.NewTracker(config, nil)
		assert.ErrorContains(t, err, "wrong user or password")
	})
	t.Run("a quota throttles fetches", func(t *testing.T) {
		t.Parallel()
		fetchesAreThrottled(fresh(t))
	})
	t.Run("a login expires and is renewed", func(t *testing.T) {
		t.Parallel()
		p := cluster.pipeline(t)
		cluster.grant(t, describeRight().Topics(p.topic).Groups(p.dependency))
		s := cluster.serve(p, subscriber)
		p.advance(5)
		before := s.failedReadings()
		time.Sleep(2 * sessionLifetime)
		assert.Equal(t, before, s.failedReadings())
		p.finish()
	})
	t.Run("retention deletes held messages", func(t *testing.T) {
		t.Parallel()
		p := fresh(t)
		expire := realRetention(p)
		retentionDeletes(p, startAtNewest, expire)
	})
}

// realRetention has the broker start a new segment each second. expire makes it
// keep no more than it must to have one byte, which is the newest segment.
func realRetention(p *pipeline) (expire func() (oldestLeft int64)) {
	t, admin := p.t, newAdmin(p.t, p.kafka.Brokers())
	set := func(name, value string) {
		responses, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, p.topic)
		require.NoError(t, err)
		require.NoError(t, responses[0].Err)
	}
	set("segment.ms", "1000")
	return func() int64 {
		time.Sleep(1500 * time.Millisecond)
		oldestLeft := p.ends[0]
		p.produce(0, 100)
		set("segment.ms", "3600000")
		set("retention.bytes", "1")
		insist(t, func(ctx context.Context) error {
			starts, err := admin.ListStartOffsets(ctx, p.topic)
			if start, _ := starts.Lookup(p.topic, 0); start.Offset != oldestLeft {
				err = errors.Join(err, fmt.Errorf("the log starts at %d, not %d", start.Offset, oldestLeft))
			}
			return err
		})
		return oldestLeft
	}
}
