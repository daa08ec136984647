package clientconfig

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/youmark/pkcs8"
)

func (f File) tlsConfig() (*tls.Config, error) {
	roots, err := f.roots()
	if err != nil {
		return nil, err
	}
	certificates, err := f.clientCertificates()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots, Certificates: certificates}

	const identification = "ssl.endpoint.identification.algorithm"
	switch algorithm := strings.ToLower(f.get(identification)); {
	case strings.EqualFold(f.get("enable.ssl.certificate.verification"), "false"):
		config.InsecureSkipVerify = true
	case f.has(identification) && (algorithm == "" || algorithm == "none"):
		// Only the host name goes unchecked.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) }
	}
	return config, nil
}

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

// roots returns nil for the system's.
func (f File) roots() (*x509.CertPool, error) {
	key := f.first("ssl.ca.pem", "ssl.ca.location", "ssl.truststore.certificates", "ssl.truststore.location")
	if key == "" || f.get(key) == "probe" {
		return nil, nil
	}
	text, err := f.pem(key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s has no valid certificate", key)
	}
	return roots, nil
}

func (f File) clientCertificates() ([]tls.Certificate, error) {
	chainKey := f.first("ssl.certificate.pem", "ssl.certificate.location", "ssl.keystore.certificate.chain", "ssl.keystore.location")
	privateKey := f.first("ssl.key.pem", "ssl.key.location", "ssl.keystore.key", "ssl.keystore.location")
	switch {
	case chainKey == "" && privateKey == "":
		return nil, nil
	case chainKey == "":
		return nil, fmt.Errorf("%s has no certificate beside it: set ssl.certificate.location or ssl.keystore.certificate.chain", privateKey)
	case privateKey == "":
		return nil, fmt.Errorf("%s has no key beside it: set ssl.key.location or ssl.keystore.key", chainKey)
	}
	chain, err := f.pem(chainKey)
	if err != nil {
		return nil, err
	}
	private, err := f.pem(privateKey)
	if err != nil {
		return nil, err
	}
	if private, err = decrypt(private, f.get("ssl.key.password")); err != nil {
		return nil, fmt.Errorf("%s: %w", privateKey, err)
	}
	certificate, err := tls.X509KeyPair(chain, private)
	if err != nil {
		return nil, fmt.Errorf("the certificate in %s and the key in %s: %w", chainKey, privateKey, err)
	}
	return []tls.Certificate{certificate}, nil
}

// decrypt returns the first encrypted key in the PEM text, decrypted, or the text itself if it has none.
func decrypt(text []byte, password string) ([]byte, error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		open := decryptPKCS8
		if block.Headers["DEK-Info"] != "" {
			open = decryptTraditional
		} else if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		if password == "" {
			return nil, errors.New("the key is encrypted: set ssl.key.password")
		}
		der, err := open(block, []byte(password))
		if err != nil {
			return nil, fmt.Errorf("ssl.key.password doesn't open the key (%w): correct it, or decrypt the key with `openssl pkey`", err)
		}
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
	}
	return text, nil
}

func decryptPKCS8(block *pem.Block, password []byte) ([]byte, error) {
	key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, password)
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}

func decryptTraditional(block *pem.Block, password []byte) ([]byte, error) {
	return x509.DecryptPEMBlock(block, password) //nolint:staticcheck // OpenSSL 1 wrote such keys, and librdkafka reads them.
}
