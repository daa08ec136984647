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

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/clientconfig"
)

// settings are what the flags and their file come to.
type settings struct {
	brokers []string
	config  *sarama.Config
	timeout time.Duration // For one request.
}

func (f Flags) settings() (s settings, err error) {
	inFile := func(err error) (settings, error) {
		return settings{}, fmt.Errorf("--command-config %.300s: %w", f.CommandConfig, err)
	}
	var file clientconfig.File
	if f.CommandConfig != "" {
		if file, err = clientconfig.Load(f.CommandConfig); err != nil {
			return inFile(err)
		}
	}
	list := strings.Join(f.BootstrapServers, ",")
	if list == "" {
		if list, err = file.BootstrapServers(); err != nil {
			return inFile(err)
		}
	}
	if s.timeout = f.RequestTimeout; s.timeout == 0 {
		if s.timeout, err = file.RequestTimeout(); err != nil {
			return inFile(err)
		}
	}
	if s.timeout = cmp.Or(s.timeout, DefaultRequestTimeout); s.timeout < LeastRequestTimeout {
		return inFile(fmt.Errorf("request.timeout.ms is below %d: raise it, or give --request-timeout", LeastRequestTimeout.Milliseconds()))
	}
	if s.brokers, err = parseBrokers(list); err != nil {
		return settings{}, err
	}

	s.config = sarama.NewConfig()
	s.config.ClientID = "command"
	s.config.Net.DialTimeout, s.config.Net.ReadTimeout, s.config.Net.WriteTimeout = s.timeout, s.timeout, s.timeout
	s.config.Metadata.AllowAutoTopicCreation, s.config.Metadata.Full = false, false
	if err := file.Apply(s.config, s.brokers, s.Patience()); err != nil {
		return inFile(err)
	}
	if len(s.brokers) == 0 {
		return settings{}, errors.New("no brokers: give --bootstrap-server, or a --command-config with bootstrap.servers")
	}
	return s, nil
}

// Patience bounds each step that waits for Kafka, such as connecting or the first readings. It leaves time to ask a second broker.
func (s settings) Patience() time.Duration { return 2 * s.timeout }

// protocol returns the security.protocol in use.
func (s settings) protocol() string {
	protocol := "PLAINTEXT"
	if s.config.Net.TLS.Enable {
		protocol = "SSL"
	}
	if s.config.Net.SASL.Enable {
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
			return nil, fmt.Errorf("broker %.100q is not host:port", entry)
		}
		brokers = append(brokers, address)
	}
	return brokers, nil
}
