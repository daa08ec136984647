package clientconfig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
)

// tlsConfig returns the TLS config that the file's ssl keys describe.
func (f File) tlsConfig() (*tls.Config, error) {
	if err := f.filled("ssl.", "enable.ssl."); err != nil {
		return nil, err
	}
	roots, err := f.roots("ssl.ca.pem", "ssl.ca.location", "ssl.truststore.certificates", trustStore)
	if err != nil {
		return nil, err
	}
	certificates, err := f.clientCertificates()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots, Certificates: certificates}

	const identification = "ssl.endpoint.identification.algorithm"
	algorithm := strings.ToLower(f.get(identification))
	switch {
	case strings.EqualFold(f.get("enable.ssl.certificate.verification"), "false"):
		config.InsecureSkipVerify = true
	case f.has(identification) && (algorithm == "" || algorithm == "none"):
		// Only the host name goes unchecked.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) }
	}
	return config, nil
}

// verifyChain checks a server's certificates against the CAs, whatever host they name.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// roots returns the CAs in the first of the keys that is set. It returns nil for the system's CAs.
func (f File) roots(keys ...string) (*x509.CertPool, error) {
	key := f.first(keys...)
	if key == "" || f.get(key) == "probe" {
		return nil, nil
	}
	text, err := f.content(key)
	if err != nil {
		return nil, err
	}
	if key == trustStore && !isPEM(text) {
		store := text
		text, err = decodeSafely(func() ([]byte, error) { return f.openTrustStore(store) })
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", key, shown(f.get(key)), err)
		}
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s has no valid certificate", key)
	}
	return roots, nil
}

// clientCertificates returns the certificates to log in with, each with its key. There may be none.
func (f File) clientCertificates() ([]tls.Certificate, error) {
	chainKey := f.first("ssl.certificate.pem", "ssl.certificate.location", "ssl.keystore.certificate.chain", keyStore)
	privateKey := f.first("ssl.key.pem", "ssl.key.location", "ssl.keystore.key", keyStore)
	switch {
	case chainKey == "" && privateKey == "":
		return nil, nil
	case chainKey == "":
		return nil, fmt.Errorf("%s has no certificate beside it: set ssl.certificate.location or ssl.keystore.certificate.chain", privateKey)
	case privateKey == "":
		return nil, fmt.Errorf("%s has no key beside it: set ssl.key.location or ssl.keystore.key", chainKey)
	}
	chain, err := f.content(chainKey)
	if err != nil {
		return nil, err
	}
	if chainKey == keyStore && !isPEM(chain) {
		certificates, err := decodeSafely(func() ([]tls.Certificate, error) { return f.openKeyStore(chain) })
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", keyStore, shown(f.get(keyStore)), err)
		}
		return certificates, nil
	}
	stored, err := f.content(privateKey)
	if err != nil {
		return nil, err
	}
	private, err := decodeSafely(func() ([]byte, error) { return decrypt(stored, f.get(keyPassword)) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", privateKey, err)
	}
	certificate, err := tls.X509KeyPair(chain, private)
	if err != nil {
		return nil, fmt.Errorf("the certificate in %s and the key in %s: %w", chainKey, privateKey, err)
	}
	return []tls.Certificate{certificate}, nil
}
