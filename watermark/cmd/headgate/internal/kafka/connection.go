// Package kafka is the command's connection to a cluster, and what it reads there. It judges nothing.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/clientconfig"
)

const (
	// requestTimeout is twice the tracker's default, since an operator is often far from the cluster.
	requestTimeout = 4 * time.Second
	// Patience bounds each step that waits for Kafka: connecting, the first readings, and a list.
	Patience = 2 * requestTimeout
)

// Connection is a tracker, and what it takes to make another client of its cluster.
type Connection struct {
	Tracker *watermark.Tracker
	brokers []string
	config  *sarama.Config
}

// Flags say where the cluster is, and how to log in.
type Flags struct {
	BootstrapServers []string
	CommandConfig    string
}

// Connect fails if no broker answers.
func Connect(f Flags) (*Connection, error) {
	c := &Connection{config: sarama.NewConfig()}
	c.config.ClientID = "command"
	c.config.Net.DialTimeout, c.config.Net.ReadTimeout, c.config.Net.WriteTimeout = requestTimeout, requestTimeout, requestTimeout
	c.config.Metadata.AllowAutoTopicCreation, c.config.Metadata.Full = false, false

	var file clientconfig.File
	var err error
	if f.CommandConfig != "" {
		if file, err = clientconfig.Load(f.CommandConfig); err == nil {
			err = file.Apply(c.config)
		}
		if err != nil {
			return nil, fmt.Errorf("--command-config %s: %w", f.CommandConfig, err)
		}
	}
	if c.brokers, err = parseBrokers(cmp.Or(strings.Join(f.BootstrapServers, ","), file.BootstrapServers())); err != nil {
		return nil, err
	}

	c.Tracker, err = patiently(func() (*watermark.Tracker, error) { return watermark.NewTracker(c.TrackerConfig(""), nil) })
	if err != nil {
		// The tracker's own advice is about Go fields.
		return nil, fmt.Errorf("cannot reach Kafka at %s over %s: %w; check the address, and security.protocol and the login in --command-config",
			strings.Join(c.brokers, ","), c.protocol(), cmp.Or(errors.Unwrap(err), err))
	}
	return c, nil
}

// ClusterID is empty if the cluster gives none.
func (c *Connection) ClusterID() string { return c.Tracker.ClusterID() }

// TrackerConfig takes a waiver topic, which may be empty.
func (c *Connection) TrackerConfig(waiverTopic string) watermark.Config {
	return watermark.Config{Brokers: c.brokers, OverwriteSaramaConfig: c.config, Timeout: requestTimeout, MaxAge: 2 * requestTimeout, WaiverTopic: waiverTopic}
}

func (c *Connection) Close() { _ = c.Tracker.Close() }

// protocol returns the security.protocol in use.
func (c *Connection) protocol() string {
	protocol := "PLAINTEXT"
	if c.config.Net.TLS.Enable {
		protocol = "SSL"
	}
	if c.config.Net.SASL.Enable {
		return "SASL_" + protocol
	}
	return protocol
}

// parseBrokers takes a list as Kafka's clients do: an entry may begin with a
// listener's protocol, which is ignored, and its port is 9092 if it has none.
func parseBrokers(list string) ([]string, error) {
	if strings.ContainsAny(list, "@=") {
		// Not repeated, since it may have a password.
		return nil, errors.New(`the list of brokers has "@" or "=": give only host:port, and put the login in --command-config`)
	}
	var brokers []string
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		address := entry
		if _, after, ok := strings.Cut(entry, "://"); ok {
			address = strings.TrimSuffix(after, "/")
		}
		if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
			address += ":9092"
		}
		host, port, err := net.SplitHostPort(address)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" {
			return nil, fmt.Errorf("broker %q is not host:port", entry)
		}
		brokers = append(brokers, address)
	}
	if len(brokers) == 0 {
		return nil, errors.New("no brokers: give --bootstrap-server, or a --command-config with bootstrap.servers")
	}
	return brokers, nil
}

// patiently bounds a call that takes no context. One that is given up ends with the process.
func patiently[T any](call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-time.After(Patience):
		return none, fmt.Errorf("no answer within %s", Patience)
	}
}
