package headgate

import (
	"cmp"
	"slices"
	"sync"

	"github.com/headgate/headgate/watermark"
)

// ownHolds lists the partitions that a gate holds for a reason of its own. Its zero value is ready for use.
type ownHolds struct {
	mu    sync.Mutex
	holds map[*ownHold]watermark.OwnHold
}

// ownHold is one holder's line in the status. It shows from set until end, and may be set again.
type ownHold struct{ list *ownHolds }

func (l *ownHolds) newHold() *ownHold { return &ownHold{l} }

// set shows the hold, or changes what it says. It keeps the time of the first call.
func (h *ownHold) set(hold watermark.OwnHold) {
	h.list.mu.Lock()
	defer h.list.mu.Unlock()
	if h.list.holds == nil {
		h.list.holds = map[*ownHold]watermark.OwnHold{}
	}
	if before, ok := h.list.holds[h]; ok {
		hold.Held.Since = before.Held.Since
	}
	h.list.holds[h] = hold
}

func (h *ownHold) end() {
	h.list.mu.Lock()
	defer h.list.mu.Unlock()
	delete(h.list.holds, h)
}

// snapshot is in the order of topic and partition.
func (l *ownHolds) snapshot() (holds []watermark.OwnHold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, hold := range l.holds {
		holds = append(holds, hold)
	}
	slices.SortFunc(holds, func(a, b watermark.OwnHold) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), a.Held.Since.Compare(b.Held.Since))
	})
	return holds
}
