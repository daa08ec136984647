package clientconfig

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const pemBegin = "-----BEGIN "

var pemBoundary = regexp.MustCompile(`-----(BEGIN|END) [A-Z0-9 ]+-----`)

// conversions says, for each kind of store, how to make PEM of it.
var conversions = map[string]string{
	"ssl.truststore": "run `keytool -list -rfc -keystore STORE > ca.pem`, " +
		"then set ssl.truststore.type=PEM and ssl.truststore.location=ca.pem; or remove the line, if the system trusts the brokers' CA",
	"ssl.keystore": "run `keytool -importkeystore -srckeystore STORE -destkeystore client.p12 -deststoretype PKCS12` if it is JKS, " +
		"and `openssl pkcs12 -in client.p12 -nodes -out client.pem`, then set ssl.keystore.type=PEM and ssl.keystore.location=client.pem",
}

// pem returns the PEM text that a key has, or that is at the location which it has.
func (f File) pem(key string) ([]byte, error) {
	value := f.get(key)
	store, isLocation := strings.CutSuffix(key, ".location")
	if !isLocation {
		// A properties file has it on one line, or on continued ones, which are joined.
		return pemBoundary.ReplaceAll([]byte(strings.ReplaceAll(value, `\n`, "\n")), []byte("\n$0\n")), nil
	}
	if strings.Contains(value, pemBegin) {
		return nil, fmt.Errorf("%s has PEM text: give it the path of a file", key)
	}

	text, err := readAll(value)
	switch {
	case bytes.Contains(text, []byte(pemBegin)):
		return text, nil
	case conversions[store] != "" && (err == nil || !strings.EqualFold(f.get(store+".type"), "PEM")):
		return nil, fmt.Errorf("%s %s is a JKS or PKCS12 store, and only PEM is supported: %s", key, shown(value), conversions[store])
	case err != nil:
		return nil, fmt.Errorf("%s %s: %w", key, shown(value), errors.Unwrap(err)) // Without the path.
	}
	return nil, fmt.Errorf("%s %s has no PEM text: convert it with openssl", key, shown(value))
}

// readAll returns a file, or those in a directory that can be read.
func readAll(path string) ([]byte, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return os.ReadFile(path)
	}
	var texts [][]byte
	for _, entry := range entries {
		if text, err := os.ReadFile(filepath.Join(path, entry.Name())); err == nil {
			texts = append(texts, text)
		}
	}
	return bytes.Join(texts, []byte("\n")), nil
}
