// Package clientconfig reads the properties file of a Kafka client, as written
// for librdkafka or for the Java tools. No error of it repeats a secret.
package clientconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/IBM/sarama"
	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is a client's properties. The zero value connects in plain text, with no login.
type File struct{ values map[string]string }

// librdkafkaKeys are those that mean nothing to the Java tools, and whose values may have a backslash.
var librdkafkaKeys = []string{
	"sasl.username", "sasl.password", "ssl.ca.location", "ssl.certificate.location", "ssl.key.location",
	"ssl.ca.pem", "ssl.certificate.pem", "ssl.key.pem",
}

// Load reads a file. A backslash is an escape in a file for Java, and a
// character like any other in one for librdkafka, as in a password.
func Load(path string) (File, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return File{}, errors.Unwrap(err) // Without the path, which the caller has.
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || bytes.ContainsRune(decoded, 0) {
		return File{}, errors.New("it isn't text: give a properties file")
	}
	// The library would end a continued line at the second half of a Windows line end.
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n")

	literal, err := parse(strings.ReplaceAll(text, `\`, `\\`))
	if err == nil && literal.first(librdkafkaKeys...) != "" && !literal.has("sasl.jaas.config") {
		return literal, nil
	}
	return parse(text)
}

func parse(text string) (File, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library takes a last line with a key alone for a file that is cut short.
	loaded, err := loader.LoadBytes([]byte(text + "\n"))
	if err != nil {
		return File{}, err
	}
	return File{loaded.Map()}, nil
}

// BootstrapServers returns the file's list of brokers, which may be empty.
func (f File) BootstrapServers() string {
	return cmp.Or(f.get("bootstrap.servers"), f.get("metadata.broker.list"))
}

// Apply sets the config's TLS and SASL.
func (f File) Apply(config *sarama.Config) error {
	protocol := strings.ToUpper(cmp.Or(f.get("security.protocol"), "PLAINTEXT"))
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return fmt.Errorf("security.protocol is %s: use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", shown(f.get("security.protocol")))
	}
	if strings.HasSuffix(protocol, "SSL") {
		tlsConfig, err := f.tlsConfig()
		if err != nil {
			return err
		}
		config.Net.TLS.Enable, config.Net.TLS.Config = true, tlsConfig
	}
	if strings.HasPrefix(protocol, "SASL") {
		return f.applySASL(config)
	}
	return nil
}

func (f File) get(key string) string { return strings.TrimSpace(f.values[key]) }

func (f File) has(key string) bool {
	_, ok := f.values[key]
	return ok
}

// first returns the first of the keys that has a value, or "".
func (f File) first(keys ...string) string {
	for _, key := range keys {
		if f.get(key) != "" {
			return key
		}
	}
	return ""
}

// shown quotes a value that is no secret. A lost line end could have joined one
// that is to it, so it stops at the next equals sign.
func shown(value string) string {
	if before, _, joined := strings.Cut(value, "="); joined {
		value = before + "=..."
	}
	return fmt.Sprintf("%q", value)
}
