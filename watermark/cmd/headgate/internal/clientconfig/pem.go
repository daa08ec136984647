package clientconfig

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

const (
	pemBegin = "-----BEGIN "
	// maxKeyFileBytes bounds a store or a PEM file. A system's whole bundle of CAs is under 1 MB.
	maxKeyFileBytes = 10 << 20
)

var pemBoundary = regexp.MustCompile(`-----(BEGIN|END) [A-Z0-9 ]+-----`)

// content returns the PEM text that a key has, or what is at the location which it has.
// That is PEM text too, unless the key is that of a trust store or a key store.
func (f File) content(key string) ([]byte, error) {
	value := f.get(key)
	if !strings.HasSuffix(key, ".location") {
		// A properties file has it on one line, or on continued ones, which are joined.
		return pemBoundary.ReplaceAll([]byte(strings.ReplaceAll(value, `\n`, "\n")), []byte("\n$0\n")), nil
	}
	if strings.Contains(value, pemBegin) {
		return nil, fmt.Errorf("%s has PEM text: give it the path of a file", key)
	}
	content, err := readAll(value)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %s: %w", key, shown(value), err)
	case !isPEM(content) && key != trustStore && key != keyStore:
		return nil, fmt.Errorf("%s %s has no PEM text: convert it with openssl, or give a store as %s or %s", key, shown(value), trustStore, keyStore)
	}
	return content, nil
}

func isPEM(content []byte) bool { return bytes.Contains(content, []byte(pemBegin)) }

// readAll returns a file, or those in a directory that can be read.
func readAll(path string) ([]byte, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return readFile(path, maxKeyFileBytes)
	}
	var texts [][]byte
	for _, entry := range entries {
		if text, err := readFile(filepath.Join(path, entry.Name()), maxKeyFileBytes); err == nil {
			texts = append(texts, text)
		}
	}
	return bytes.Join(texts, []byte("\n")), nil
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
