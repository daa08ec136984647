package clientconfig

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"
	"software.sslmate.com/src/go-pkcs12"
)

const (
	trustStore         = "ssl.truststore.location"
	trustStorePassword = "ssl.truststore.password"
	keyStore           = "ssl.keystore.location"
	keyStorePassword   = "ssl.keystore.password"
	keyPassword        = "ssl.key.password"
)

// isJKS reports whether a store is JKS. It goes by the content, as Java does:
// keytool writes PKCS12 whatever the file is called, and the type's default is JKS.
func isJKS(store []byte) bool { return bytes.HasPrefix(store, []byte{0xfe, 0xed, 0xfe, 0xed}) }

// openTrustStore returns a store's certificates as PEM text.
func (f File) openTrustStore(store []byte) ([]byte, error) {
	open := f.trustedInPKCS12
	if isJKS(store) {
		open = f.trustedInJKS
	}
	certificates, err := open(store)
	var text []byte
	for _, der := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text, err
}

// openKeyStore returns each of a store's keys, with its certificates.
func (f File) openKeyStore(store []byte) ([]tls.Certificate, error) {
	if isJKS(store) {
		return f.keysInJKS(store)
	}
	key, first, others, err := pkcs12.DecodeChain(store, f.get(keyStorePassword))
	if err != nil {
		return nil, f.explainPKCS12(store, err, keyStorePassword,
			"it must have one key, with the store's password: copy that to a new store with `keytool -importkeystore -srcalias ALIAS`")
	}
	certificate, err := withChain(key, append(others, first))
	return []tls.Certificate{certificate}, err
}

// trustedInPKCS12 returns a store's trusted certificates.
func (f File) trustedInPKCS12(store []byte) (certificates [][]byte, err error) {
	trusted, err := f.decodeTrusted(store)
	if err != nil {
		return nil, f.explainPKCS12(store, err, trustStorePassword, "if it has no password, leave out "+trustStorePassword+
			"; otherwise write its certificates as PEM with `openssl pkcs12 -nokeys -in STORE -out ca.pem`, and give that file")
	}
	for _, certificate := range trusted {
		certificates = append(certificates, certificate.Raw)
	}
	return certificates, nil
}

// decodeTrusted makes one call. The library has another for a store with a key, so the config must say that it has one.
func (f File) decodeTrusted(store []byte) ([]*x509.Certificate, error) {
	password := f.get(trustStorePassword)
	if f.get(trustStore) != f.get(keyStore) {
		return pkcs12.DecodeTrustStore(store, password)
	}
	_, first, others, err := pkcs12.DecodeChain(store, password)
	return append(others, first), err
}

// explainPKCS12 says why a store could not be read, and what to do.
func (f File) explainPKCS12(store []byte, err error, passwordKey, wayOut string) error {
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return f.wrongPassword(passwordKey)
	case bytes.HasPrefix(store, []byte{0xce, 0xce, 0xce, 0xce}):
		return errors.New("JCEKS is not supported: copy it to a new store with `keytool -importkeystore -deststoretype PKCS12`")
	}
	return fmt.Errorf("it is not PEM or JKS, and can't be read as PKCS12 (%.100s); %s", err.Error(), wayOut)
}

func (f File) wrongPassword(key string) error {
	if f.get(key) == "" {
		return errors.New("it needs a password: set " + key)
	}
	return errors.New(key + " doesn't open it")
}

// withChain picks a key's certificate and its issuers from all that a store has, in any order.
func withChain(key crypto.PrivateKey, all []*x509.Certificate) (tls.Certificate, error) {
	certificate := tls.Certificate{PrivateKey: key}
	next := slices.IndexFunc(all, func(c *x509.Certificate) bool { return certifies(c, key) })
	if next < 0 {
		return tls.Certificate{}, errors.New("it has no certificate for its key")
	}
	for next >= 0 {
		last := all[next]
		certificate.Certificate = append(certificate.Certificate, last.Raw)
		if isRoot := bytes.Equal(last.RawSubject, last.RawIssuer); isRoot {
			break
		}
		all = slices.Delete(all, next, next+1)
		next = slices.IndexFunc(all, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return certificate, nil
}

// certifies reports whether a certificate is for a private key.
func certifies(c *x509.Certificate, key crypto.PrivateKey) bool {
	signer, canSign := key.(crypto.Signer)
	public, canCompare := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	return canSign && canCompare && public.Equal(signer.Public())
}

// loadJKS returns a store's entries. The password only guards their checksum, so with none
// it takes what could be read, as Java does. The library's errors don't tell the causes apart.
func (f File) loadJKS(store []byte, passwordKey string) (keystore.KeyStore, error) {
	entries := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	err := entries.Load(bytes.NewReader(store), f.jksPassword(passwordKey))
	switch {
	case err != nil && f.get(passwordKey) != "":
		return entries, fmt.Errorf("%s doesn't open it, or it is a damaged JKS store (%w)", passwordKey, err)
	case err != nil && len(entries.Aliases()) == 0:
		return entries, fmt.Errorf("it is an empty or damaged JKS store (%w): copy it again", err)
	}
	return entries, nil
}

// jksPassword returns a password with a byte for each character, which is how the library takes them.
func (f File) jksPassword(key string) []byte {
	password, _ := charmap.ISO8859_1.NewEncoder().Bytes([]byte(f.get(key))) // What fails here opens nothing.
	return password
}

// trustedInJKS returns a store's trusted certificates. It includes the certificate of each key, as Java does.
func (f File) trustedInJKS(store []byte) (certificates [][]byte, err error) {
	entries, err := f.loadJKS(store, trustStorePassword)
	if err != nil {
		return nil, err
	}
	for _, alias := range entries.Aliases() {
		if entry, err := entries.GetTrustedCertificateEntry(alias); err == nil {
			certificates = append(certificates, entry.Certificate.Content)
		} else if chain, _ := entries.GetPrivateKeyEntryCertificateChain(alias); len(chain) > 0 {
			certificates = append(certificates, chain[0].Content)
		}
	}
	return certificates, nil
}

// keysInJKS returns a store's keys. Of several, TLS takes the first whose CA the broker accepts, or none.
func (f File) keysInJKS(store []byte) (certificates []tls.Certificate, err error) {
	entries, err := f.loadJKS(store, keyStorePassword)
	if err != nil {
		return nil, err
	}
	for _, alias := range slices.DeleteFunc(entries.Aliases(), entries.IsTrustedCertificateEntry) {
		entry, err := entries.GetPrivateKeyEntry(alias, f.jksPassword(f.first(keyPassword, keyStorePassword)))
		if err != nil {
			return nil, fmt.Errorf("key %s: %w", shown(alias), f.wrongPassword(keyPassword))
		}
		var certificate tls.Certificate
		certificate.PrivateKey, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
		if err != nil {
			return nil, fmt.Errorf("key %s can't be used (%w): make one with `keytool -genkeypair -keyalg RSA`", shown(alias), err)
		}
		for _, c := range entry.CertificateChain {
			certificate.Certificate = append(certificate.Certificate, c.Content)
		}
		certificates = append(certificates, certificate)
	}
	return certificates, nil
}
