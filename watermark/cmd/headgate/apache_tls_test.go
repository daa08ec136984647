//go:build apache

package main

import "testing"

// The broker's certificate is for another host name, as on a cluster that is reached by its addresses.
func testMutualTLS(t *testing.T, dir workdir) {
	b := startBroker(t, dir, "SSL", map[string]string{
		"ssl.keystore.location": dir.path("misnamed.both"),
		"ssl.client.auth":       "required",
		"ssl.truststore.type":   "PEM", "ssl.truststore.location": dir.path("ca.pem"),
	})
	const (
		ssl   = "security.protocol=ssl\n"
		kcat  = ssl + "ssl.endpoint.identification.algorithm=none\nssl.ca.location=ca.pem\n"
		cert  = "ssl.certificate.location=ops.pem\n"
		login = cert + "ssl.key.location=ops.key\n"
		java  = "security.protocol=SSL\nssl.endpoint.identification.algorithm=\nssl.truststore.type=PEM\nssl.keystore.type=PEM\n"
	)
	javaInline := func(lineEnd string) string {
		return java + "ssl.truststore.certificates=" + dir.inline(t, "ca.pem", lineEnd) +
			"ssl.keystore.certificate.chain=" + dir.inline(t, "ops.pem", lineEnd) + "ssl.keystore.key=" + dir.inline(t, "ops.key", lineEnd)
	}
	b.accepts(t, map[string]string{
		"kcat":                           kcat + login,
		"kcat with a directory":          kcat + login + "ssl.ca.location=certs",
		"kcat with an encrypted key":     kcat + cert + "ssl.key.location=pkcs8.key\nssl.key.password=hunter2",
		"kcat with a key from OpenSSL 1": kcat + cert + "ssl.key.location=traditional.key\nssl.key.password=hunter2",
		"kcat with no verification":      ssl + login + "enable.ssl.certificate.verification=false",
		"librdkafka with PEM text":       kcat + "ssl.certificate.pem=" + dir.inline(t, "ops.pem", `\n`) + "ssl.key.pem=" + dir.inline(t, "ops.key", `\n`),
		"Java":                           java + "ssl.truststore.location=ca.pem\nssl.keystore.location=ops.both",
		"Java with converted stores":     java + "ssl.truststore.location=from-jks.pem\nssl.keystore.location=from-p12.pem",
		"Java with continued lines":      javaInline(" \\\n  "),
		"Java with escaped line ends":    javaInline(`\n`),
	})
	b.refuses(t, map[string][2]string{
		"the host name":          {ssl + login + "ssl.ca.location=ca.pem", "certificate for 127.0.0.1"},
		"another CA":             {kcat + login + "ssl.ca.location=stranger.pem", "unknown authority"},
		"no certificate":         {kcat, "certificate"},
		"another's key":          {kcat + cert + "ssl.key.location=stranger.key", "does not match"},
		"no key password":        {kcat + cert + "ssl.key.location=pkcs8.key", "set ssl.key.password"},
		"a wrong key password":   {kcat + cert + "ssl.key.location=pkcs8.key\nssl.key.password=hunter22", "ssl.key.password doesn't open"},
		"a JKS trust store":      {ssl + "ssl.truststore.location=ca.jks\nssl.truststore.password=hunter2", "keytool -list -rfc"},
		"a PKCS12 key store":     {kcat + "ssl.keystore.location=ops.p12\nssl.keystore.password=hunter2", "openssl pkcs12"},
		"no TLS":                 {"", "over PLAINTEXT: .*security.protocol"},
		"an unknown certificate": {kcat + "ssl.certificate.location=stranger.pem\nssl.key.location=stranger.key", "certificate"},
	})
}
