package start

import (
	"context"
	"sync"
	"time"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/commitmeta"
)

// storeEvery is how soon a range is stored that no message has reached yet.
const storeEvery = time.Second

// storingJudge keeps the ranges that a judge marks as skipped or unproven in the metadata of the group's
// own commits. The partition's next owner may not have seen the skip, and offsets can't show it a second time.
type storingJudge struct {
	judge.Judge

	reader  judge.Reader
	commits *Partition

	mu sync.Mutex // It keeps an older list of ranges from following a newer one.
}

// StoringRanges gives a new judge the ranges that are stored. It returns that judge, with its own ranges stored until ctx ends.
func StoringRanges(ctx context.Context, inner judge.Judge, reader judge.Reader, commits *Partition) judge.Judge {
	j := &storingJudge{Judge: inner, reader: reader, commits: commits}
	inner.Restore(j.stored())
	go j.storeUntil(ctx)
	return j
}

// Wait stores a range before its first message goes, so that no commit within the range is without it.
func (j *storingJudge) Wait(ctx context.Context, a *judge.Arrival, beforeEarly func() error) (*watermark.Early, error) {
	early, err := j.Judge.Wait(ctx, a, beforeEarly)
	if early != nil && (early.Reason == watermark.EarlySkipped || early.Reason == watermark.EarlyUnproven) {
		j.store()
	}
	return early, err
}

// Close stores the ranges a last time.
func (j *storingJudge) Close() {
	j.store()
	j.Judge.Close()
}

// storeUntil serves a range that is found while the handler is busy, or another dependency holds the message.
func (j *storingJudge) storeUntil(ctx context.Context) {
	ticker := time.NewTicker(storeEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			j.store()
		case <-ctx.Done():
			return
		}
	}
}

func (j *storingJudge) store() {
	j.mu.Lock()
	defer j.mu.Unlock()
	var marked Marked
	for _, r := range j.MarkedRanges() {
		stored := commitmeta.Range{First: r.First, End: r.End, Reason: commitmeta.Reason(r.Reason), Dependency: r.Group}
		if r.Topic == j.reader.Topic {
			marked.Ranges = append(marked.Ranges, stored)
		} else {
			marked.Originals = append(marked.Originals, commitmeta.Original{Topic: r.Topic, Partition: r.Partition, Range: stored})
		}
	}
	j.commits.SetMarked(marked)
}

func (j *storingJudge) stored() (ranges []watermark.MarkedRange) {
	marked := j.commits.Marked()
	for _, r := range marked.Ranges {
		ranges = append(ranges, markedRange(j.reader.Topic, j.reader.Partition, r))
	}
	for _, original := range marked.Originals {
		ranges = append(ranges, markedRange(original.Topic, original.Partition, original.Range))
	}
	return ranges
}

func markedRange(topic string, partition int32, r commitmeta.Range) watermark.MarkedRange {
	return watermark.MarkedRange{
		Topic: topic, Partition: partition, First: r.First, End: r.End,
		Reason: watermark.EarlyReason(r.Reason), Group: r.Dependency,
	}
}
