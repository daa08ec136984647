package main

import (
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	"golang.org/x/net/proxy"

	"github.com/headgate/headgate/testing/support/rig"
)

// A server on fake time has a port above 65535, so that no real socket is taken for it.
// The command refuses such a port, so a test gives it a name that only its own dialer knows.

const fakeDomain = ".invalid:9092"

// addressList returns addresses as the value of --bootstrap-server.
func addressList(addresses ...string) string {
	var list []string
	for _, address := range addresses {
		port := strings.TrimPrefix(address, "127.0.0.1:")
		if number, _ := strconv.Atoi(port); number > math.MaxUint16 {
			address = port + fakeDomain
		}
		list = append(list, address)
	}
	return strings.Join(list, ",")
}

// namingDialer reaches the servers that addressList has named.
type namingDialer struct{ proxy.Dialer }

func (d namingDialer) Dial(network, address string) (net.Conn, error) {
	if port, named := strings.CutSuffix(address, fakeDomain); named {
		address = "127.0.0.1:" + port
	}
	return d.Dialer.Dial(network, address)
}

// saramaConfig returns a config that dials the test's own network, if the test is on fake time.
func saramaConfig() *sarama.Config {
	config := rig.Sarama(sarama.NewConfig())
	if config.Net.Proxy.Enable {
		config.Net.Proxy.Dialer = namingDialer{config.Net.Proxy.Dialer}
	}
	return config
}
