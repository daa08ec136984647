package clientconfig_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"
)

const plainLogin = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"

func TestCommentsInJAAS(t *testing.T) {
	const module = plainLogin + "sasl.jaas.config=a.PlainLoginModule required "
	for options, password := range map[string]string{
		`username="ops" password="right"; // password="old"`:           "right",
		`username="ops" password="right";// It's new.`:                 "right",
		`/* password="old" */ username="ops" password /**/ = "right";`: "right",
		`username="ops" // The "team".\n password="right";`:            "right",
		`username="ops" password="a//b /* c */";`:                      "a//b /* c */",
		`username=ops password=a//b;`:                                  "a//b",
	} {
		got, err := load(t, module+options)
		if assert.NoError(t, err, options) {
			assert.Equal(t, password, got.password, options)
		}
	}
	_, err := load(t, module+"username=\"ops\" \\\n // The password. \\\n password=\"right\";")
	assert.ErrorContains(t, err, "a // comment hides the rest")
}

func TestAPrefixIsNamed(t *testing.T) {
	for text, prefix := range map[string]string{
		"spring.kafka.bootstrap-servers=a:1\nspring.kafka.properties.security.protocol=SASL_SSL": `"spring.kafka.properties."`,
		"spring.kafka.bootstrap-servers=a:1":                                                     `"spring.kafka."`,
		"clusters=a, b\nb.security.protocol=SSL\na.security.protocol=SSL":                        `"a." or "b."`,
		"KAFKA_SECURITY_PROTOCOL=SSL":                                                            `"KAFKA_"`,
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "prefix "+prefix+":", text)
	}
	for _, text := range []string{
		"bootstrap.servers=a:1\nmetrics.security.protocol=SSL",
		"security.protocol=SSL\nproducer.security.protocol=SSL",
		"spring.kafka.security.protocol=PLAINTEXT",
	} {
		_, err := load(t, text)
		assert.NoError(t, err, text)
	}
}

func TestNoPasswordIsChangedByItsEncoding(t *testing.T) {
	const login = plainLogin + "sasl.username=ops\nsasl.password="
	for name, text := range map[string]string{
		"Latin-1":               login + "hunter2\xe9\n",
		"Latin-1 after a BOM":   "\ufeff" + login + "hunter2\xe9\n",
		"Windows line ends":     strings.ReplaceAll(login, "\n", "\r\n") + "hunter2\xe9",
		"half a pair in UTF-16": "\xff\xfe\n\x00\n\x00\n\x00a\x00=\x00\x3d\xd8\n\x00",
	} {
		_, err := load(t, text)
		if assert.ErrorContains(t, err, "line 4 is not valid UTF-8", name) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
	const java = plainLogin + "sasl.jaas.config=a.PlainLoginModule required username=ops password="
	for text, password := range map[string]string{
		login + "é\ufffd":        "é\ufffd",
		java + `"\uD83D\uDE00";`: "😀",
	} {
		got, err := load(t, text)
		require.NoError(t, err)
		assert.Equal(t, password, got.password)
	}
}

// newCertificate returns a key, and a certificate that it has signed for itself.
func newCertificate(t *testing.T) (*ecdsa.PrivateKey, *x509.Certificate) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "ops"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	certificate, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return key, certificate
}

func write(t *testing.T, path string, content []byte) string {
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func asPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// encryptedKey has the parts of a PKCS#8 key that scrypt and AES protect.
type encryptedKey struct {
	Scheme struct {
		ID         asn1.ObjectIdentifier
		Parameters struct {
			Derivation struct {
				ID     asn1.ObjectIdentifier
				Scrypt struct {
					Salt    []byte
					N, R, P int
				}
			}
			Cipher struct {
				ID asn1.ObjectIdentifier
				IV []byte
			}
		}
	}
	Ciphertext []byte
}

func TestADamagedKeyIsRefused(t *testing.T) {
	key, certificate := newCertificate(t)
	scrypt := pkcs8.ScryptOpts{SaltSize: 8, CostParameter: 16, BlockSize: 8, ParallelizationParameter: 1}
	sound, err := pkcs8.MarshalPrivateKey(key, []byte("hunter2"), &pkcs8.Opts{Cipher: pkcs8.AES256CBC, KDFOpts: scrypt})
	require.NoError(t, err)
	loadChanged := func(change func(*encryptedKey)) error {
		var parts encryptedKey
		_, err := asn1.Unmarshal(sound, &parts)
		require.NoError(t, err)
		change(&parts)
		der, err := asn1.Marshal(parts)
		require.NoError(t, err)
		both := append(asPEM("ENCRYPTED PRIVATE KEY", der), asPEM("CERTIFICATE", certificate.Raw)...)
		path := write(t, filepath.Join(t.TempDir(), "ops.pem"), both)
		_, err = load(t, "security.protocol=SSL\nssl.key.password=hunter2\nssl.keystore.location="+path)
		return err
	}
	const damaged, costly = "ssl.keystore.location: it is damaged", "limit of 256 MB"
	require.NoError(t, loadChanged(func(*encryptedKey) {}))
	assert.ErrorContains(t, loadChanged(func(k *encryptedKey) { k.Ciphertext = k.Ciphertext[:15] }), damaged)
	assert.ErrorContains(t, loadChanged(func(k *encryptedKey) { k.Scheme.Parameters.Cipher.IV = []byte{1} }), damaged)
	assert.ErrorContains(t, loadChanged(func(k *encryptedKey) { k.Scheme.Parameters.Derivation.Scrypt.N = 1 << 19 }), costly)
	assert.ErrorContains(t, loadChanged(func(k *encryptedKey) { k.Scheme.Parameters.Derivation.Scrypt.P = 1 << 19 }), costly)
}

func TestAFolderOfCAsHasLimits(t *testing.T) {
	_, certificate := newCertificate(t)
	newFolder := func() string {
		return filepath.Dir(write(t, filepath.Join(t.TempDir(), "ca.pem"), asPEM("CERTIFICATE", certificate.Raw)))
	}
	loadFolder := func(folder string) error {
		_, err := load(t, "security.protocol=SSL\nssl.ca.location="+folder)
		return err
	}

	large := newFolder()
	require.NoError(t, os.Mkdir(filepath.Join(large, "java"), 0o700))
	require.NoError(t, os.Symlink("gone.pem", filepath.Join(large, "dangling.0")))
	require.NoError(t, loadFolder(large))
	for _, name := range []string{"a", "b"} {
		require.NoError(t, os.Truncate(write(t, filepath.Join(large, name), nil), 6<<20))
	}
	assert.ErrorContains(t, loadFolder(large), "larger than the limit of 10 MB")

	crowded := newFolder()
	for i := range 5000 {
		require.NoError(t, os.Link(filepath.Join(crowded, "ca.pem"), filepath.Join(crowded, fmt.Sprint(i))))
	}
	assert.ErrorContains(t, loadFolder(crowded), "limit of 5000 files")
}
