package owngroup

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/IBM/sarama"
)

// WrongClusterError means that a broker is not of the cluster that the tracker reads.
type WrongClusterError struct{ Addr, Found, Wanted string }

func (e *WrongClusterError) Error() string {
	return fmt.Sprintf("the subscriber's broker %s is of cluster %q, but the tracker reads cluster %q, whose offsets say nothing of it: "+
		"give both the same brokers", e.Addr, e.Found, e.Wanted)
}

// greet connects to a broker, and checks that it is of the cluster with this ID, unless that is empty.
func greet(ctx context.Context, addr string, config sarama.Config, clusterID string) (*connection, *sarama.MetadataResponse, error) {
	if !config.Version.IsAtLeast(sarama.V0_10_1_0) {
		config.Version = sarama.V0_10_1_0 // The first with a cluster ID.
	}
	c, err := open(addr, config)
	if err != nil {
		return nil, nil, err
	}
	metadata, err := exchange(ctx, c, describe(config.Version))
	if err == nil && clusterID != "" {
		var found string
		if metadata.ClusterID != nil {
			found = *metadata.ClusterID
		}
		if found != clusterID {
			err = &WrongClusterError{Addr: addr, Found: found, Wanted: clusterID}
		}
	}
	if err != nil {
		c.close()
		return nil, nil, err
	}
	return c, metadata, nil
}

// KeepToCluster makes sarama connect to no broker of another cluster. Before each
// of its connections, a short one asks the address for its cluster's ID, within
// sarama's own timeouts. The outcome of each such check goes to checked.
func KeepToCluster(config *sarama.Config, clusterID string, checked func(error)) {
	if clusterID == "" {
		return
	}
	plain, dialer := *config, dialerOf(config)
	setDialer(config, func(network, addr string) (net.Conn, error) {
		// To resolve canonical names, sarama dials name servers too.
		if !plain.Net.ResolveCanonicalBootstrapServers || !strings.HasSuffix(addr, ":53") {
			c, _, err := greet(context.Background(), addr, plain, clusterID)
			if checked(err); err != nil {
				return nil, err
			}
			c.close()
		}
		return dialer.DialContext(context.Background(), network, addr)
	})
}

// canonical does to bootstrap addresses what Net.ResolveCanonicalBootstrapServers
// asks for. Kerberos needs a broker's own name, and not an alias.
func canonical(ctx context.Context, config *sarama.Config, addrs []string) (resolved []string, _ error) {
	resolver := net.Resolver{Dial: dialerOf(config).DialContext}
	for _, addr := range addrs {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, err
		}
		ips, err := resolver.LookupHost(ctx, host)
		if err != nil {
			return nil, err
		}
		for _, ip := range ips {
			names, err := resolver.LookupAddr(ctx, ip)
			if err != nil {
				return nil, err
			}
			for _, name := range names[:min(1, len(names))] {
				resolved = append(resolved, net.JoinHostPort(strings.TrimSuffix(name, "."), port))
			}
		}
	}
	return resolved, nil
}
