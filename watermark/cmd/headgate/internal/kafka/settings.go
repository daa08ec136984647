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
	timeout time.Duration // This bounds one request.
}

// settings reads the file, if there is one, and lets the flags come first.
func (f Flags) settings() (settings, error) {
	inFile := func(err error) (settings, error) {
		return settings{}, fmt.Errorf("--command-config %.300s: %w", f.CommandConfig, err)
	}
	file, err := f.file()
	if err != nil {
		return inFile(err)
	}
	list, err := f.brokerList(file)
	if err != nil {
		return inFile(err)
	}
	timeout, err := f.requestTimeout(file)
	if err != nil {
		return inFile(err)
	}
	brokers, err := parseBrokers(list)
	if err != nil {
		return settings{}, err
	}
	s := settings{brokers: brokers, config: f.saramaConfig(timeout), timeout: timeout}
	if err := file.Apply(s.config, s.brokers, s.StepTimeout()); err != nil {
		return inFile(err)
	}
	if len(s.brokers) == 0 {
		return settings{}, errors.New("no brokers: give --bootstrap-server, or a --command-config with bootstrap.servers")
	}
	return s, nil
}

func (f Flags) file() (clientconfig.File, error) {
	if f.CommandConfig == "" {
		return clientconfig.File{}, nil
	}
	return clientconfig.Load(f.CommandConfig)
}

func (f Flags) brokerList(file clientconfig.File) (string, error) {
	if list := strings.Join(f.BootstrapServers, ","); list != "" {
		return list, nil
	}
	return file.BootstrapServers()
}

func (f Flags) requestTimeout(file clientconfig.File) (time.Duration, error) {
	if f.RequestTimeout != 0 {
		return f.RequestTimeout, nil
	}
	timeout, err := file.RequestTimeout()
	if err != nil {
		return 0, err
	}
	timeout = cmp.Or(timeout, defaultRequestTimeout)
	if timeout < LeastRequestTimeout {
		return 0, fmt.Errorf("request.timeout.ms is below %d: raise it, or give --request-timeout", LeastRequestTimeout.Milliseconds())
	}
	return timeout, nil
}

// saramaConfig returns the config before the file's TLS and login are applied to it.
func (f Flags) saramaConfig(timeout time.Duration) *sarama.Config {
	config := cmp.Or(f.Sarama, sarama.NewConfig())
	config.ClientID = "command"
	config.Net.DialTimeout = timeout
	config.Net.ReadTimeout = timeout
	config.Net.WriteTimeout = timeout
	config.Metadata.AllowAutoTopicCreation = false
	config.Metadata.Full = false
	return config
}

// StepTimeout bounds each step that waits for Kafka, such as connecting or the first readings. It leaves time to ask a second broker.
func (s settings) StepTimeout() time.Duration { return 2 * s.timeout }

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
		// The list is not repeated, since it may have a password.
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
		_, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || host == "" {
			return nil, fmt.Errorf("broker %.100q is not host:port", entry)
		}
		brokers = append(brokers, address)
	}
	return brokers, nil
}
