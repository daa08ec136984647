package start

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// Loss is a run of offsets that retention deleted before a subscriber had handled them,
// from First up to but not including End.
type Loss struct {
	Reader     judge.Reader
	First, End int64
}

// Report logs the loss, and adds it to each of the counts.
func (l Loss) Report(logger watermill.LoggerAdapter, counts ...*Losses) {
	for _, count := range counts {
		count.add(l)
	}
	logger.Error("Messages were deleted before they were handled; resuming at the oldest left",
		fmt.Errorf("offsets %d to %d of topic %q partition %d are lost", l.First, l.End-1, l.Reader.Topic, l.Reader.Partition),
		l.Reader.Fields().Add(watermill.LogFields{"first_lost": l.First, "last_lost": l.End - 1}))
}

// Losses counts the offsets that retention deleted before a gate's subscribers had handled them. Its zero value is ready for use.
type Losses struct {
	mu     sync.Mutex
	totals []watermark.Lost
	// latest keeps a loss from being counted twice. Until a partition's new start is
	// committed, each claim of it finds the same loss, or a longer one.
	latest map[judge.Reader]Loss
}

// Begin starts a subscription's count at zero, so that a scraper sees its first loss as a rise.
func (l *Losses) Begin(topic, consumerGroup string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total(topic, consumerGroup)
}

func (l *Losses) add(loss Loss) {
	l.mu.Lock()
	defer l.mu.Unlock()
	uncounted := loss.First
	if before := l.latest[loss.Reader]; before.First == loss.First {
		uncounted = max(uncounted, before.End)
	}
	if uncounted >= loss.End {
		return
	}
	l.total(loss.Reader.Topic, loss.Reader.ConsumerGroup).Offsets += uint64(loss.End - uncounted)
	if l.latest == nil {
		l.latest = map[judge.Reader]Loss{}
	}
	l.latest[loss.Reader] = loss
}

// total returns a subscription's count, which it adds if there is none.
func (l *Losses) total(topic, consumerGroup string) *watermark.Lost {
	for i, total := range l.totals {
		if total.Topic == topic && total.ConsumerGroup == consumerGroup {
			return &l.totals[i]
		}
	}
	l.totals = append(l.totals, watermark.Lost{Topic: topic, ConsumerGroup: consumerGroup})
	return &l.totals[len(l.totals)-1]
}

// Snapshot returns the counts, in the order of topic and group.
func (l *Losses) Snapshot() []watermark.Lost {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(slices.Values(l.totals), func(a, b watermark.Lost) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ConsumerGroup, b.ConsumerGroup))
	})
}
