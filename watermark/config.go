package watermark

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// Config configures a [Tracker].
type Config struct {
	// Brokers are the addresses by which to find the cluster. At least one is required.
	Brokers []string

	// OverwriteSaramaConfig supplies the Net settings: TLS, SASL, a dialer and
	// timeouts. The tracker copies it, and adds "-headgate" to its client ID, or
	// ",headgate" if that has a "=". It agrees on protocol versions with each
	// broker, whatever Version says.
	OverwriteSaramaConfig *sarama.Config

	// MaxAge is how long after it was requested a reading can release a message.
	// The default is 5 s.
	MaxAge time.Duration

	// Timeout bounds each request, and also its wait for a new connection. It must be
	// below MaxAge. The default is 2 s, or half of a shorter MaxAge. A login goes
	// on when its request is given up, for 10 s or five times Timeout if that is more.
	Timeout time.Duration

	// MaxReadsPerSecond caps the readings of each group. The default is 100.
	MaxReadsPerSecond int

	// WaiverTopic, if set, is a topic with one partition whose records waive a
	// dependency for every gate with a given Name. The tracker needs Read on it.
	WaiverTopic string
}

func (c *Config) setDefaults() {
	c.MaxAge = cmp.Or(c.MaxAge, 5*time.Second)
	c.Timeout = cmp.Or(c.Timeout, min(2*time.Second, c.MaxAge/2))
	c.MaxReadsPerSecond = cmp.Or(c.MaxReadsPerSecond, 100)
}

// Validate reports the first mistake in the config. Zero values stand for their defaults.
func (c Config) Validate() error {
	c.setDefaults()
	switch {
	case len(c.Brokers) == 0:
		return errors.New("no brokers: set Brokers")
	case c.MaxAge < 0:
		return fmt.Errorf("MaxAge is negative (%s): leave it zero for the default", c.MaxAge)
	case c.Timeout < 0:
		return fmt.Errorf("negative Timeout (%s): leave it zero for the default", c.Timeout)
	case c.MaxReadsPerSecond < 0:
		return fmt.Errorf("MaxReadsPerSecond is negative (%d): leave it zero for the default", c.MaxReadsPerSecond)
	case c.Timeout >= c.MaxAge:
		return fmt.Errorf("a reading could arrive too old to use: set Timeout (%s) below MaxAge (%s)", c.Timeout, c.MaxAge)
	case c.MaxAge.Seconds()*float64(c.MaxReadsPerSecond) < 2:
		return fmt.Errorf("readings would expire before the next is taken: raise MaxAge (%s) or MaxReadsPerSecond (%d)",
			c.MaxAge, c.MaxReadsPerSecond)
	}
	if c.WaiverTopic != "" {
		if err := validTopic(c.WaiverTopic); err != nil {
			return fmt.Errorf("in WaiverTopic: %w", err)
		}
	}
	for _, broker := range c.Brokers {
		if err := validName("broker address", broker); err != nil {
			return err
		}
		if _, _, err := net.SplitHostPort(broker); err != nil {
			return fmt.Errorf("each of Brokers must be one host:port: %.300w", err)
		}
	}
	return nil
}

// clone returns a config that later changes to the brokers or to sarama's settings don't reach.
func (c Config) clone() Config {
	c.Brokers = slices.Clone(c.Brokers)
	if c.OverwriteSaramaConfig != nil {
		c.OverwriteSaramaConfig = new(*c.OverwriteSaramaConfig)
	}
	return c
}
