package kafkaconn

import (
	"context"
	"net"
	"strings"
	"sync"

	"github.com/IBM/sarama"
)

// redpandaInitializing is what a Redpanda from before mid-2023 gives as its cluster's ID until it has one.
const redpandaInitializing = "redpanda.initializing"

// clusterIDIn returns the cluster's ID, or "" if the broker gives none.
func clusterIDIn(metadata *sarama.MetadataResponse) string {
	if metadata.ClusterID == nil || *metadata.ClusterID == redpandaInitializing {
		return ""
	}
	return *metadata.ClusterID
}

// identity is the ID of a client's cluster. A mirror has the same topics and
// groups with other offsets, so nothing else tells the two apart.
type identity struct {
	mu sync.Mutex
	id string
}

func (i *identity) get() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.id
}

// check fails unless a broker that gave this ID, or "" for none, is ours. The first ID becomes ours.
func (i *identity) check(addr, id string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.id == "" {
		i.id = id
	}
	if id != i.id {
		return &WrongClusterError{Addr: addr, Found: id, Wanted: i.id}
	}
	return nil
}

// KeepToCluster changes a config so that sarama connects to no broker of another cluster.
// Before each of its connections, a short one asks the address for its cluster's ID, within
// sarama's own timeouts. The outcome of each such check goes to checked.
func KeepToCluster(config *sarama.Config, clusterID string, checked func(error)) error {
	if clusterID == "" {
		return nil
	}
	d, err := newDialer(Config{Sarama: config, ClusterID: clusterID})
	if err != nil {
		return err
	}
	setDialer(config, func(network, addr string) (net.Conn, error) {
		settings := &d.config.Net
		// To resolve canonical names, sarama dials name servers too.
		isNameServer := settings.ResolveCanonicalBootstrapServers && strings.HasSuffix(addr, ":53")
		if !isNameServer {
			c, err := d.open(context.Background(), addr, settings.DialTimeout+settings.ReadTimeout)
			checked(err)
			if err != nil {
				return nil, err
			}
			c.close()
		}
		return d.dial(context.Background(), network, addr)
	})
	return nil
}
