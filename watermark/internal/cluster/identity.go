package cluster

import (
	"fmt"
	"sync"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// identity is the first cluster ID that a broker gave. A mirror has the same
// topics and groups with other offsets, so nothing else tells the two apart.
type identity struct {
	mu sync.Mutex
	id string
}

func (i *identity) get() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.id
}

// check fails unless a broker that gave this ID, or "" for none, is ours.
func (i *identity) check(id string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.id == "" {
		i.id = id
	}
	switch id {
	case i.id:
		return nil
	case "":
		return &reading.Fault{State: reading.WrongCluster, Err: fmt.Errorf("it gives no cluster ID, and the tracker reads cluster %q", i.id)}
	default:
		return &reading.Fault{State: reading.WrongCluster, Err: fmt.Errorf("it belongs to cluster %q, and the tracker reads cluster %q", id, i.id)}
	}
}
