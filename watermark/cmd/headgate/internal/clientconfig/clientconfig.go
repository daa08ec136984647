// Package clientconfig reads the properties file of a Kafka client, as written
// for librdkafka or for the Java tools. No error of it repeats a secret.
package clientconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/IBM/sarama"
)

// File is a client's properties. The zero value connects in plain text, with no login.
type File struct {
	values map[string]string
	// unfilled has, by key, why a placeholder is still in its value. That matters only once the key is needed.
	unfilled map[string]error
}

// brokerKeys are the keys that may list the brokers.
var brokerKeys = []string{"bootstrap.servers", "metadata.broker.list"}

// BootstrapServers returns the file's list of brokers, which may be empty.
func (f File) BootstrapServers() (string, error) {
	key := f.first(brokerKeys...)
	if key == "" {
		return "", f.refusePrefixed(prefixedBrokers)
	}
	return f.get(key), f.unfilled[key]
}

// RequestTimeout returns the file's request.timeout.ms, or zero if it has none.
func (f File) RequestTimeout() (time.Duration, error) {
	const key = "request.timeout.ms"
	if f.get(key) == "" || f.unfilled[key] != nil {
		return 0, f.unfilled[key]
	}
	millis, err := strconv.ParseInt(f.get(key), 10, 32)
	if err != nil || millis <= 0 {
		return 0, fmt.Errorf("%s is %s: give a whole number of milliseconds, such as 30000", key, shown(f.get(key)))
	}
	return time.Duration(millis) * time.Millisecond, nil
}

// Apply sets the config's client ID, TLS and SASL. It asks no server: a login
// with a token gets that when the config's TokenProvider is first called.
//
// An AWS region is taken from the brokers' names. The timeout is for each request for a token.
func (f File) Apply(config *sarama.Config, brokers []string, timeout time.Duration) error {
	if err := f.filled("client.id", "security.protocol"); err != nil {
		return err
	}
	if f.first(brokerKeys...) == "" && !f.has("security.protocol") {
		if err := f.refusePrefixed(prefixedProtocol); err != nil {
			return err
		}
	}
	config.ClientID = cmp.Or(f.get("client.id"), config.ClientID)
	protocol := strings.ToUpper(cmp.Or(f.get("security.protocol"), "PLAINTEXT"))
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return fmt.Errorf("security.protocol is %s: use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", shown(f.get("security.protocol")))
	}
	if strings.HasSuffix(protocol, "SSL") {
		tlsConfig, err := f.tlsConfig()
		if err != nil {
			return err
		}
		config.Net.TLS.Enable = true
		config.Net.TLS.Config = tlsConfig
	}
	if strings.HasPrefix(protocol, "SASL") {
		return f.applySASL(config, brokers, timeout)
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

// shown quotes the start of a value that is no secret. A lost line end could have
// joined a secret to it, so it stops at the next equals sign.
func shown(value string) string {
	const most = 200
	if before, _, joined := strings.Cut(value, "="); joined {
		value = before + "=..."
	}
	if utf8.RuneCountInString(value) > most {
		value = fmt.Sprintf("%.*s...", most, value)
	}
	return strconv.Quote(value)
}
