package claim

import (
	"cmp"
	"slices"
	"sync"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// Losses counts the offsets that retention deleted before a gate's subscribers had handled them. Its zero value is ready for use.
type Losses struct {
	mu     sync.Mutex
	totals []watermark.Lost
	// Until a partition's new start is committed, each claim of it finds the same loss, or more.
	latest map[judge.Reader]gap
}

// gap is the offsets from first up to, but not with, end.
type gap struct{ first, end int64 }

// add counts a gap. An empty one starts the count at zero, so that a scraper sees the first loss as a rise.
func (l *Losses) add(r judge.Reader, lost gap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.totals, func(t watermark.Lost) bool { return t.Topic == r.Topic && t.ConsumerGroup == r.ConsumerGroup })
	if i < 0 {
		i, l.totals = len(l.totals), append(l.totals, watermark.Lost{Topic: r.Topic, ConsumerGroup: r.ConsumerGroup})
	}
	if l.latest == nil {
		l.latest = map[judge.Reader]gap{}
	}
	counted := lost.first
	if before := l.latest[r]; before.first == lost.first {
		counted = max(counted, before.end)
	}
	if lost.end > counted {
		l.totals[i].Offsets += uint64(lost.end - counted)
		l.latest[r] = lost
	}
}

// Snapshot is in the order of topic and group.
func (l *Losses) Snapshot() []watermark.Lost {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(slices.Values(l.totals), func(a, b watermark.Lost) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ConsumerGroup, b.ConsumerGroup))
	})
}
