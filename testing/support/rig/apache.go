package rig

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/apache"
)

// StartApache runs Apache Kafka, which needs Java. Tests that call it have the build tag apache.
func StartApache(t testing.TB, config apache.Config) *apache.Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cluster, err := apache.Start(ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return cluster
}

// SessionLifetime is how long the broker lets a login last.
const SessionLifetime = 5 * time.Second

// StartSecuredApache starts one broker, whose plain listener has every right.
func StartSecuredApache(t testing.TB) (plain string, cluster *Secured) {
	certificate := SelfSigned(t)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	require.NoError(t, err)
	broker := StartApache(t, apache.Config{SecureProtocol: "SASL_SSL", Properties: map[string]string{
		"ssl.keystore.type":              "PEM",
		"ssl.keystore.key":               string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"ssl.keystore.certificate.chain": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})),
		"sasl.enabled.mechanisms":        "PLAIN",
		"listener.name.secure.plain.sasl.jaas.config": fmt.Sprintf(
			"org.apache.kafka.common.security.plain.PlainLoginModule required user_%s=%q user_%s=%q;", OperatorUser, Password, TrackerUser, Password),
		"connections.max.reauth.ms":       fmt.Sprint(SessionLifetime.Milliseconds()),
		"authorizer.class.name":           "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                     "User:ANONYMOUS;User:" + OperatorUser,
		"log.retention.check.interval.ms": "500",
	}}).Brokers[0]
	cluster = &Secured{}
	cluster.Certificate.Store(certificate)
	cluster.connect(t, []string{broker.SecureAddr})
	return broker.Addr, cluster
}
