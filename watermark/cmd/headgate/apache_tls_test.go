//go:build apache

package main

import (
	"testing"

	"github.com/headgate/headgate/testing/support/apache"
)

// The broker's certificate is for another host name, as on a cluster that is reached by its addresses.
func testMutualTLS(t *testing.T, dir workdir) {
	b := startBroker(t, dir, apache.Config{SecureProtocol: "SSL", Properties: map[string]string{
		"ssl.keystore.location": dir.path("misnamed.both"),
		"ssl.client.auth":       "required",
		"ssl.truststore.type":   "PEM", "ssl.truststore.location": dir.path("ca.pem"),
	}})
	const (
		ssl   = "security.protocol=ssl\n"
		kcat  = ssl + "ssl.endpoint.identification.algorithm=none\nssl.ca.location=ca.pem\n"
		cert  = "ssl.certificate.location=ops.pem\n"
		login = cert + "ssl.key.location=ops.key\n"
		java  = "security.protocol=SSL\nssl.endpoint.identification.algorithm=\nssl.truststore.type=PEM\nssl.keystore.type=PEM\n"
	)
	stores := func(trust, key string) string {
		return "security.protocol=SSL\nssl.endpoint.identification.algorithm=\nssl.truststore.location=" + trust + "\nssl.truststore.password=hunter2\n" +
			"ssl.keystore.location=" + key + "\nssl.keystore.password=hunter2\n"
	}
	javaInline := func(lineEnd string) string {
		return java + "ssl.truststore.certificates=" + dir.inline(t, "ca.pem", lineEnd) +
			"ssl.keystore.certificate.chain=" + dir.inline(t, "ops.pem", lineEnd) + "ssl.keystore.key=" + dir.inline(t, "ops.key", lineEnd)
	}
	b.accepts(t, map[string]string{
		"kcat":                             kcat + login,
		"kcat with a directory":            kcat + login + "ssl.ca.location=certs",
		"kcat with an encrypted key":       kcat + cert + "ssl.key.location=pkcs8.key\nssl.key.password=hunter2",
		"kcat with a key from OpenSSL 1":   kcat + cert + "ssl.key.location=traditional.key\nssl.key.password=hunter2",
		"kcat with no verification":        ssl + login + "enable.ssl.certificate.verification=false",
		"librdkafka with PEM text":         kcat + "ssl.certificate.pem=" + dir.inline(t, "ops.pem", `\n`) + "ssl.key.pem=" + dir.inline(t, "ops.key", `\n`),
		"kcat with PKCS12":                 kcat + "ssl.keystore.location=ops.p12\nssl.keystore.password=hunter2",
		"kcat with PKCS12 from OpenSSL 1":  kcat + "ssl.keystore.location=legacy.p12\nssl.keystore.password=hunter2",
		"JKS, with a password for the key": stores("ca.jks", "both.jks") + "ssl.key.password=hunter2-key",
		"JKS, with no store's password":    stores("both.jks", "both.jks") + "ssl.key.password=hunter2-key\nssl.truststore.password=\nssl.keystore.password=",
		"JKS, with two keys":               stores("ca.jks", "two.jks") + `ssl.keystore.password=hunter2-\u00e9`,
		"PKCS12 that is called JKS":        stores("pkcs12.jks", "ops.p12") + "ssl.truststore.type=JKS",
		"PKCS12, one store for both":       stores("both.p12", "both.p12") + "ssl.truststore.type=PKCS12\nssl.keystore.type=PKCS12",
		"PKCS12 that needs no password":    stores("open.p12", "ops.p12") + "ssl.truststore.password=",
		"stores converted as advised":      stores("from-unmarked.pem", "one.p12"),
		"Java":                             java + "ssl.truststore.location=ca.pem\nssl.keystore.location=ops.both",
		"Java with converted stores":       java + "ssl.truststore.location=from-jks.pem\nssl.keystore.location=from-p12.pem",
		"Java with continued lines":        javaInline(" \\\n  "),
		"Java with escaped line ends":      javaInline(`\n`),
	})
	b.refuses(t, map[string][2]string{
		"the host name":                {ssl + login + "ssl.ca.location=ca.pem", "certificate for 127.0.0.1"},
		"another CA":                   {kcat + login + "ssl.ca.location=stranger.pem", "unknown authority"},
		"no certificate":               {kcat, "certificate"},
		"another's key":                {kcat + cert + "ssl.key.location=stranger.key", "does not match"},
		"no key password":              {kcat + cert + "ssl.key.location=pkcs8.key", "set ssl.key.password"},
		"a wrong key password":         {kcat + cert + "ssl.key.location=pkcs8.key\nssl.key.password=hunter22", "ssl.key.password doesn't open"},
		"a wrong password for JKS":     {stores("ca.jks", "ops.p12") + "ssl.truststore.password=hunter22", `"ca.jks": ssl.truststore.password doesn't open it`},
		"a wrong password for PKCS12":  {stores("ca.jks", "ops.p12") + "ssl.keystore.password=hunter22", `"ops.p12": ssl.keystore.password doesn't open it`},
		"no password for PKCS12":       {stores("pkcs12.jks", "ops.p12") + "ssl.truststore.password=", "needs a password: set ssl.truststore.password"},
		"no password for a key in JKS": {stores("ca.jks", "both.jks"), `key "1": it needs a password: set ssl.key.password`},
		"a key store with no key":      {stores("ca.jks", "ca.jks"), "over SSL: .*certificate"},
		"PKCS12 with two keys":         {stores("ca.jks", "two.p12"), "one key.*keytool -importkeystore -srcalias"},
		"PKCS12 that trusts nothing":   {stores("unmarked.p12", "ops.p12"), "not marked as trusted.*openssl pkcs12 -nokeys"},
		"a store that has another CA":  {stores("stranger.p12", "stranger.p12"), "unknown authority"},
		"a trust store with a key":     {stores("both.p12", "ops.p12"), "openssl pkcs12 -nokeys"},
		"JCEKS":                        {stores("ca.jceks", "ops.p12"), "JCEKS.*keytool -importkeystore"},
		"no TLS":                       {"", "over PLAINTEXT: .*security.protocol"},
		"an unknown certificate":       {kcat + "ssl.certificate.location=stranger.pem\nssl.key.location=stranger.key", "certificate"},
	})
}
