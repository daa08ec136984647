package clientconfig_test

import (
	"bytes"
	"crypto/x509"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"
)

func TestATrustStoreOpensOrSaysWhyNot(t *testing.T) {
	key, certificate := newCertificate(t)
	save := func(store []byte, err error) string {
		require.NoError(t, err)
		return write(t, filepath.Join(t.TempDir(), "store"), store)
	}
	trusted := []*x509.Certificate{certificate}
	plain := save(pkcs12.Modern.EncodeTrustStore(trusted, "hunter2"))
	open := save(pkcs12.Passwordless.EncodeTrustStore(trusted, ""))
	withKey := save(pkcs12.Modern.Encode(key, certificate, nil, "hunter2"))

	entries := keystore.New()
	require.NoError(t, entries.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{
		Certificate: keystore.Certificate{Type: "X509", Content: certificate.Raw},
	}))
	var encoded bytes.Buffer
	require.NoError(t, entries.Store(&encoded, []byte("hunter2")))
	jks := save(encoded.Bytes(), nil)
	cutShort := save(encoded.Bytes()[:40], nil)

	const password = "\nssl.truststore.password=hunter2"
	for rest, cause := range map[string]string{
		plain + password: "",
		open:             "",
		jks + password:   "",
		jks:              "",
		withKey + password + "\nssl.keystore.password=hunter2\nssl.keystore.location=" + withKey: "",

		plain:                  "it needs a password: set ssl.truststore.password",
		plain + password + "2": "ssl.truststore.password doesn't open it",
		jks + password + "2":   "ssl.truststore.password doesn't open it",
		cutShort:               "damaged JKS store",
		cutShort + password:    "damaged JKS store",
		open + password:        "if it has no password, leave out ssl.truststore.password",
		withKey + password:     "openssl pkcs12 -nokeys",
	} {
		_, err := load(t, "security.protocol=SSL\nssl.truststore.location="+rest)
		if cause == "" {
			assert.NoError(t, err, rest)
		} else if assert.ErrorContains(t, err, cause, rest) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

// Go's decoder would pass over a first certificate that follows a byte order mark.
func TestPEMAsWindowsSavesIt(t *testing.T) {
	_, certificate := newCertificate(t)
	text := strings.ReplaceAll(string(asPEM("CERTIFICATE", certificate.Raw)), "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{"\ufeff" + text, utf16} {
		path := write(t, filepath.Join(t.TempDir(), "ca.pem"), []byte(saved))
		for _, location := range []string{path, filepath.Dir(path)} {
			_, err := load(t, "security.protocol=SSL\nssl.ca.location="+location)
			assert.NoError(t, err)
		}
	}
}
