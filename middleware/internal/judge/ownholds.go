package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/watermark"
)

// OwnHolds lists the partitions that a gate holds for a reason of its own. Its zero value is ready for use.
type OwnHolds struct {
	mu      sync.Mutex
	shown   map[*OwnHold]watermark.OwnHold
	renewed map[trouble]renewedHold
}

// OwnHold is one line of the list. It is there from Show until Hide, and may be shown again.
type OwnHold struct {
	list *OwnHolds
	line watermark.OwnHold
}

// New returns a hold that begins now. The offset is -1 if no message has arrived.
func (l *OwnHolds) New(r Reader, offset int64, state watermark.State) *OwnHold {
	held := watermark.HeldMessage{Offset: offset, Since: time.Now(), ConsumerGroup: r.ConsumerGroup, Handler: r.Handler}
	line := watermark.OwnHold{Topic: r.Topic, Partition: r.Partition, State: state, Held: held}
	return &OwnHold{list: l, line: line}
}

// Show lists the hold, or changes its detail.
func (h *OwnHold) Show(detail string) {
	line := h.line
	line.Detail = detail
	h.list.mu.Lock()
	defer h.list.mu.Unlock()
	if h.list.shown == nil {
		h.list.shown = map[*OwnHold]watermark.OwnHold{}
	}
	h.list.shown[h] = line
}

// cameBack counts a delivery of a message that has had one before, and shows it once that has gone on for a while.
func (h *OwnHold) cameBack() {
	h.line.Deliveries = max(h.line.Deliveries, 1) + 1
	if time.Since(h.line.Held.Since) >= redeliveringAfter {
		h.Show(fmt.Sprintf("it has been delivered %d times, and its handler reports no dependency as unavailable", h.line.Deliveries))
	}
}

// Hide takes the hold off the list, if it is there.
func (h *OwnHold) Hide() {
	h.list.mu.Lock()
	defer h.list.mu.Unlock()
	delete(h.list.shown, h)
}

// Snapshot returns the holds that show, in the order of topic and partition.
func (l *OwnHolds) Snapshot() []watermark.OwnHold {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := slices.AppendSeq(l.renewedLines(), maps.Values(l.shown))
	slices.SortFunc(lines, func(a, b watermark.OwnHold) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), a.Held.Since.Compare(b.Held.Since))
	})
	return lines
}
