package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// memory holds every partition of a deep backlog behind a dependency that has stopped.
func memory(ctx context.Context, b *testbed) error {
	const recordBytes, samples = 1000, 10
	partitions := sized(b, 200, 10)
	each := sized(b, 5000, 1000)
	topic, remove, err := b.backlog(ctx, partitions, each, recordBytes)
	if err != nil {
		return err
	}
	defer remove()
	j := job{Topic: topic, Partitions: partitions, Samples: samples}
	j.Groups, err = stoppedAt(ctx, b.admin, 1, topic, partitions, 1)
	if err != nil {
		return err
	}
	hold := sized(b, b.hold, time.Second)
	j.Measured.From = time.Now().Add(sized(b, 15*time.Second, time.Second))
	j.Measured.To = j.Measured.From.Add(hold)

	var jobs []job
	for _, j.Way = range bothForms {
		for _, j.FetchBytes = range sized(b, []int32{1 << 20, 64 << 10}, []int32{64 << 10}) {
			jobs = append(jobs, j)
		}
	}
	outcomes := make([]outcome, len(jobs))
	workers, ctx := errgroup.WithContext(ctx)
	for i, j := range jobs {
		workers.Go(func() (err error) {
			outcomes[i], err = b.do(ctx, j)
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}

	rows := [][]string{{"way to wait", "Fetch.Default", "first heap MiB", "most", "last", "requests/s", "CPU"}}
	for i, o := range outcomes {
		w := jobs[i].Way
		fetch := fmt.Sprint(jobs[i].FetchBytes>>10, " KiB")
		for p, handled := range o.Handled {
			if len(handled) != 1 {
				return fmt.Errorf("%s handled %d messages of partition %d, whose watermark is 1", w, len(handled), p)
			}
		}
		requests := j.Measured.perSecond(j.Measured.count(o.Waiting))
		rows = append(rows, []string{
			w.String(), fetch, figure(mebibytes(o.Heap[0])), figure(mebibytes(slices.Max(o.Heap))), figure(mebibytes(o.Heap[samples-1])),
			figure(requests), figure(100*o.CPU.Seconds()/hold.Seconds()) + "%",
		})
		b.atMost(w.String()+", "+fetch, "most heap, × the first", float64(slices.Max(o.Heap))/float64(o.Heap[0]), 1.05)
		b.atMost(w.String()+", "+fetch, "requests a second for a stopped group", requests, 10)
	}
	b.table(fmt.Sprintf("%d partitions of %d MB each, held for %s", partitions, each*recordBytes/1e6, hold), rows)
	return nil
}
