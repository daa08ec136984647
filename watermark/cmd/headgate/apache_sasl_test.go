//go:build apache

package main

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/testing/support/apache"
	"github.com/headgate/headgate/testing/support/rig"
)

const (
	saslSSL = "security.protocol=SASL_SSL\n"
	// JAAS escapes the password, and a properties file for Java escapes that.
	password = `hunter2\"#=, ${x}`
	inJAAS   = `hunter2\\\\\\"#=, ${x}`
)

func kcatLogin(mechanism, user, password string) string {
	return saslSSL + "ssl.ca.location=ca.pem\nsasl.mechanisms=" + mechanism + "\nsasl.username=" + user + "\nsasl.password=" + password + "\n"
}

func javaLogin(mechanism, module string) string {
	return saslSSL + "ssl.truststore.type=PEM\nssl.truststore.location=ca.pem\nsasl.mechanism=" + mechanism +
		"\nsasl.jaas.config=org.apache.kafka.common.security." + module + " required \\\n  username=\"ops\" \\\n  password=\"" + inJAAS + "\";\n"
}

func testSASL(t *testing.T, dir workdir) {
	const scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	server := startTokenServer(t, httptest.NewServer)
	const oauth = "listener.name.secure.oauthbearer.sasl."
	b := startBroker(t, dir, apache.Config{SecureProtocol: "SASL_SSL", JVMFlags: []string{"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + server.URL + "/keys"}, Properties: map[string]string{
		oauth + "jaas.config":                                 "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=broker;",
		oauth + "server.callback.handler.class":               "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
		oauth + "oauthbearer.jwks.endpoint.url":               server.URL + "/keys",
		oauth + "oauthbearer.expected.audience":               "kafka",
		oauth + "oauthbearer.expected.issuer":                 "test",
		"ssl.keystore.location":                               dir.path("broker.both"),
		"sasl.enabled.mechanisms":                             "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.secure.plain.sasl.jaas.config":         fmt.Sprintf("org.apache.kafka.common.security.plain.PlainLoginModule required user_ops=%q user_reader=%[1]q user_writer=%[1]q;", password),
		"listener.name.secure.scram-sha-256.sasl.jaas.config": scramModule,
		"listener.name.secure.scram-sha-512.sasl.jaas.config": scramModule,
		"authorizer.class.name":                               "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                         "User:ANONYMOUS;User:ops",
	}})
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := b.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "ops", Mechanism: mechanism, Iterations: 4096, Password: password}})
		require.NoError(t, err)
		require.NoError(t, altered.Error())
	}
	b.soon(t, kcatLogin("SCRAM-SHA-512", "ops", password), "check payments:graph", 0, "passed, of names")

	b.accepts(t, map[string]string{
		"kcat with PLAIN":         kcatLogin("PLAIN", "ops", password),
		"kcat with SCRAM-SHA-256": kcatLogin("SCRAM-SHA-256", "ops", password),
		"kcat with OAuth":         server.kcat("kafka") + saslSSL + "ssl.ca.location=ca.pem",
		"Java with OAuth":         server.java("kafka", "") + saslSSL + "ssl.truststore.location=ca.jks",
		"Strimzi with OAuth":      server.strimzi("kafka", "") + saslSSL + "ssl.truststore.location=ca.jks",
		"Java with PLAIN":         javaLogin("PLAIN", "plain.PlainLoginModule"),
		"Java with SCRAM-SHA-512": javaLogin("SCRAM-SHA-512", "scram.ScramLoginModule"),
	})
	b.refuses(t, map[string][2]string{
		"a wrong PLAIN password":       {kcatLogin("PLAIN", "ops", "hunter22"), "Invalid username or password"},
		"a wrong SCRAM password":       {kcatLogin("SCRAM-SHA-512", "ops", "hunter22"), "invalid credentials"},
		"the system's CAs":             {kcatLogin("PLAIN", "ops", password) + "ssl.ca.location=", "unknown authority"},
		"a token for another audience": {server.kcat("mail") + saslSSL + "ssl.ca.location=ca.pem", "over SASL_SSL: .*(invalid_token|invalid credentials)"},
		"no SASL":                      {"security.protocol=SSL\nssl.ca.location=ca.pem", "over SSL: .*security.protocol"},
	})
	t.Run("rights", func(t *testing.T) { testRights(t, b) })
	t.Run("rights to waive", func(t *testing.T) { testWaiverRights(t, b) })
}

// testRights grants one right after another, each as the command names it.
func testRights(t *testing.T, b broker) {
	reader := kcatLogin("PLAIN", "reader", password)
	const direct, chain = "check payments:graph", "check payments:graph then edges:graph"
	b.soon(t, reader, direct, 1, `not_authorized: the tracker needs Describe on topic "payments"`)
	b.grant(t, "reader", kadm.OpDescribe, kadm.NewACLs().Topics("payments", "edges"))
	b.soon(t, reader, direct, 1, `not_authorized: the tracker needs Describe on group "graph"`)
	b.grant(t, "reader", kadm.OpDescribe, kadm.NewACLs().Groups("grpah"))
	b.soon(t, reader, "check payments:grpah", 1, "no group that this login may see")
	b.grant(t, "reader", kadm.OpDescribe, kadm.NewACLs().Groups("graph"))
	b.soon(t, reader, direct, 0, "passed, of names")
	b.soon(t, reader, "wait payments:graph --timeout 5s", 0, "Caught up")
	b.soon(t, reader, "check payments:grpah", 1, "groups that commit on this topic: graph")
	b.soon(t, reader, "status payments:graph --group detector", 0, `needs Describe on group "detector"`)

	b.soon(t, reader, chain, 1, `not_authorized: the tracker needs Read on topic "edges"`)
	b.grant(t, "reader", kadm.OpRead, kadm.NewACLs().Topics("edges"))
	b.soon(t, reader, chain, 0, "passed, of names")

	// How near a group is to retention is asked only if it lags.
	b.Produce(t, b.NamedTopic(t, "refunds", 1), 0, 1)
	b.Commit(t, "graph", "refunds", 0, 0)
	const lagging = "check refunds:graph"
	b.grant(t, "reader", kadm.OpDescribe, kadm.NewACLs().Topics("refunds"))
	b.soon(t, reader, lagging, 0, `retention_unknown: this login needs Read on topic "refunds"`)
	b.grant(t, "reader", kadm.OpRead, kadm.NewACLs().Topics("refunds"))
	b.soon(t, reader, lagging, 0, `retention_unknown: this login needs DescribeConfigs on topic "refunds"`)
	b.grant(t, "reader", kadm.OpDescribeConfigs, kadm.NewACLs().Topics("refunds"))
	b.soon(t, reader, lagging, 0, "passed, of names")

	recheck := lagging + " --recheck-topic " + b.NamedTopic(t, "recheck", 1)
	b.soon(t, reader, recheck, 1, `a service needs Read on topic "recheck"`)
	b.grant(t, "reader", kadm.OpRead, kadm.NewACLs().Topics("recheck"))
	b.soon(t, reader, recheck, 1, `a service needs Write on topic "recheck"`)
	b.grant(t, "reader", kadm.OpWrite, kadm.NewACLs().Topics("recheck"))
	b.soon(t, reader, recheck, 0, `settings_unknown: this login needs DescribeConfigs on topic "recheck"`)
}

func (b broker) grant(t *testing.T, user string, operation kadm.ACLOperation, on *kadm.ACLBuilder) {
	results, err := b.Admin.CreateACLs(t.Context(), on.Allow("User:"+user).AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral))
	require.NoError(t, err)
	for _, result := range results {
		require.NoError(t, result.Err)
	}
}

// soon repeats a command, since a broker applies a new user or right a moment after it is acknowledged.
func (b broker) soon(t *testing.T, properties, line string, wantCode int, want string) {
	t.Helper()
	rig.Eventually(t, func(c *assert.CollectT) {
		code, output := b.run(t, properties, line)
		assert.Equal(c, wantCode, code)
		assert.Contains(c, output, want)
	}, line)
}
