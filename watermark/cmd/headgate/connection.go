package main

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
	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/clientconfig"
)

const (
	// requestTimeout is twice the tracker's default, since an operator is often far from the cluster.
	requestTimeout = 4 * time.Second
	// patience bounds each step that waits for Kafka: connecting, the first readings, and a list.
	patience = 2 * requestTimeout
)

type connectionFlags struct {
	bootstrapServers []string
	commandConfig    string
}

func (f *connectionFlags) addTo(command *cobra.Command) {
	flags := command.PersistentFlags()
	flags.StringArrayVarP(&f.bootstrapServers, "bootstrap-server", "b", nil, "brokers, as a `LIST` of host:port (default: the config's bootstrap.servers)")
	flags.StringVar(&f.commandConfig, "command-config", "", "properties `FILE` for kcat, librdkafka or the Java tools")
}

// connection is a tracker, and what it takes to make another client of its cluster.
type connection struct {
	tracker *watermark.Tracker
	brokers []string
	config  *sarama.Config
}

func (f *connectionFlags) connect() (*connection, error) {
	c := &connection{config: sarama.NewConfig()}
	c.config.ClientID = "command"
	c.config.Net.DialTimeout, c.config.Net.ReadTimeout, c.config.Net.WriteTimeout = requestTimeout, requestTimeout, requestTimeout
	c.config.Metadata.AllowAutoTopicCreation, c.config.Metadata.Full = false, false

	var file clientconfig.File
	var err error
	if f.commandConfig != "" {
		if file, err = clientconfig.Load(f.commandConfig); err == nil {
			err = file.Apply(c.config)
		}
		if err != nil {
			return nil, fmt.Errorf("--command-config %s: %w", f.commandConfig, err)
		}
	}
	if c.brokers, err = parseBrokers(cmp.Or(strings.Join(f.bootstrapServers, ","), file.BootstrapServers())); err != nil {
		return nil, err
	}

	c.tracker, err = patiently(func() (*watermark.Tracker, error) { return watermark.NewTracker(c.trackerConfig(), nil) })
	if err != nil {
		// The tracker's own advice is about Go fields.
		return nil, fmt.Errorf("cannot reach Kafka at %s over %s: %w; check the address, and security.protocol and the login in --command-config",
			strings.Join(c.brokers, ","), c.protocol(), cmp.Or(errors.Unwrap(err), err))
	}
	return c, nil
}

func (c *connection) trackerConfig() watermark.Config {
	return watermark.Config{Brokers: c.brokers, OverwriteSaramaConfig: c.config, Timeout: requestTimeout, MaxAge: 2 * requestTimeout}
}

func (c *connection) close() { _ = c.tracker.Close() }

// protocol returns the security.protocol in use.
func (c *connection) protocol() string {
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
	case <-time.After(patience):
		return none, fmt.Errorf("no answer within %s", patience)
	}
}
