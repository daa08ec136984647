package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// trial runs ways to wait at the same time, on the same messages and the same commits.
type trial struct {
	commitStyle
	ways []way

	warmUp, length    time.Duration
	dependencies      int     // The default is 2.
	partitions        int     // The default is 12.
	rate              float64 // Messages a second. The default is 200.
	maxReadsPerSecond int
	crowd             crowd
	idle              time.Duration // For how long the dependencies run on after the last message.
}

// record is all that happened in a trial.
type record struct {
	job      job
	produced stamps
	requests [][]request // Of each dependency.
	commits  [][]commit
	outcomes map[way]outcome
}

func (b *testbed) run(ctx context.Context, t trial) (*record, error) {
	j := job{Brokers: b.brokers, Partitions: cmp.Or(t.partitions, 12), MaxReadsPerSecond: t.maxReadsPerSecond, Crowd: t.crowd, AcksAll: b.acksAll}
	var remove func()
	var err error
	j.Topic, remove, err = b.topic(ctx, j.Partitions)
	if err != nil {
		return nil, err
	}
	defer remove()
	if slices.Contains(t.ways, join) {
		j.Progress, remove, err = b.topic(ctx, 1)
		if err != nil {
			return nil, err
		}
		defer remove()
	}
	for range cmp.Or(t.dependencies, 2) {
		j.Groups = append(j.Groups, unique("dependency"))
	}
	j.Measured.From = time.Now().Add(t.warmUp)
	j.Measured.To = j.Measured.From.Add(t.length)
	return b.play(ctx, t, j)
}

func (b *testbed) play(ctx context.Context, t trial, j job) (*record, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var dependencies, workers sync.WaitGroup
	defer dependencies.Wait()
	defer workers.Wait()
	defer stop(nil)
	check := func(err error) {
		if err != nil {
			stop(fmt.Errorf("commits %s: %w", t.name, err))
		}
	}

	outcomes := make([]outcome, len(t.ways))
	processes := map[way]*process{}
	ended := make([]chan struct{}, len(t.ways))
	for i, w := range t.ways {
		p, err := b.spawn(ctx, j.by(w))
		if err != nil {
			return nil, err
		}
		processes[w] = p
		ended[i] = make(chan struct{})
		workers.Go(func() {
			defer close(ended[i])
			outcomes[i], err = p.wait()
			check(err)
		})
	}
	var taps []*tap
	for i, group := range j.Groups {
		d := &dependency{commitStyle: t.commitStyle, index: i, group: group, job: j}
		if p := processes[floor]; p != nil {
			d.tap.onCommit = func() { p.tell(news{Committed: i}) }
		}
		taps = append(taps, &d.tap)
		dependencies.Go(func() { check(d.run(ctx)) })
	}

	r := &record{job: j, outcomes: map[way]outcome{}}
	var err error
	r.produced, err = b.flow(ctx, j.Topic, j.Partitions, cmp.Or(t.rate, 200), j.Measured.To)
	check(err)
	sleepUntil(ctx, time.Now().Add(t.idle))
	for _, tap := range taps {
		requests, commits := tap.seen()
		r.requests = append(r.requests, requests)
		r.commits = append(r.commits, commits)
	}
	until := make([]int, j.Partitions)
	for _, m := range r.passages() {
		until[m.partition] = m.offset + 1
	}
	// The last ends first, since in a row it needs the commits of those before it.
	for i, w := range slices.Backward(t.ways) {
		processes[w].tell(news{Until: until})
		<-ended[i]
		r.outcomes[w] = outcomes[i]
	}
	return r, context.Cause(ctx)
}

// by returns the job as one way does it.
func (j job) by(w way) job {
	groupAt := func(place int) string { return fmt.Sprint(j.Topic, "-service-", place) }
	j.Way = w
	if w.Place > 0 {
		j.Own = groupAt(w.Place)
	}
	if w.Place > 1 {
		j.Groups = []string{groupAt(w.Place - 1)}
	}
	return j
}

// passage is a message that every dependency has committed.
type passage struct {
	partition, offset int
	produced          time.Time
	commit            // The last of those that it needed.
}

// passages returns the messages whose last commit came while the trial was measured.
func (r *record) passages() (all []passage) {
	for p, times := range r.produced {
		next := make([]int, len(r.commits)) // Each dependency's first commit that may be past the offset.
	offsets:
		for offset, produced := range times {
			m := passage{partition: p, offset: offset, produced: time.Unix(0, produced)}
			for d, commits := range r.commits {
				for next[d] < len(commits) && commits[next[d]].offsets[int32(p)] <= int64(offset) {
					next[d]++
				}
				if next[d] == len(commits) {
					break offsets
				}
				c := commits[next[d]]
				m.at = latest(m.at, c.at)
				m.sentAt = latest(m.sentAt, c.sentAt)
			}
			if r.job.Measured.has(m.at) {
				all = append(all, m)
			}
		}
	}
	return all
}

func (r *record) handledAt(w way, m passage) time.Time {
	return time.Unix(0, r.outcomes[w].Handled[m.partition][m.offset])
}

// score is how one way did in one trial.
type score struct {
	fromCommit, fromProduce []time.Duration
	throughput              float64
	// A second, for each dependency. Reads are all the requests sent in order to
	// wait, and readings are the OffsetFetch requests among them.
	reads, readings, commits, writes float64
	requests                         float64 // For each message: the reads and writes of all dependencies together.
	cpu                              float64 // Of one core.
	resident                         int64
}

var errNothingCommitted = errors.New("nothing was committed in the time measured: is the machine overloaded?")

// followsCommits is false of the ways that rightly handle a message before its commit.
func (w way) followsCommits() bool { return w.Kind != ungatedKind && w != join }

// score fails if a message went early, since then no figure means anything.
func (r *record) score(w way) (score, error) {
	o := r.outcomes[w]
	measured := r.job.Measured
	s := score{resident: o.Resident, cpu: measured.perSecond(1) * o.CPU.Seconds()}
	for _, m := range r.passages() {
		at := r.handledAt(w, m)
		if w.followsCommits() && at.Before(m.sentAt) {
			return s, fmt.Errorf("%s handled offset %d of partition %d %s before its commit", w, m.offset, m.partition, m.sentAt.Sub(at))
		}
		s.fromCommit = append(s.fromCommit, at.Sub(m.at))
		s.fromProduce = append(s.fromProduce, at.Sub(m.produced))
	}
	if len(s.fromCommit) == 0 {
		return s, errNothingCommitted
	}
	each := func(n int) float64 { return measured.perSecond(n) / float64(len(r.job.Groups)) }
	theirs := slices.Concat(r.requests...)
	s.throughput = measured.perSecond(o.Handled.within(measured))
	s.reads = each(measured.count(o.Waiting))
	s.readings = each(measured.count(o.Waiting, kmsg.OffsetFetch))
	s.commits = each(measured.count(theirs, kmsg.OffsetCommit))
	s.writes = s.commits + each(measured.count(o.Consuming, kmsg.OffsetCommit))
	if w == join {
		s.writes += each(measured.count(theirs, kmsg.Produce))
	}
	s.requests = (s.reads + s.writes) * float64(len(r.job.Groups)) / s.throughput
	return s, nil
}

// scores runs a trial, and prints how each way did.
func (b *testbed) scores(ctx context.Context, t trial) (map[way]score, *record, error) {
	r, err := b.run(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	scores := map[way]score{}
	rows := [][]string{{"way to wait", "commit to handler p50", "p99", "produce to handler p50", "p99", "messages/s", "reads/s", "writes/s", "CPU", "MiB"}}
	for _, w := range t.ways {
		s, err := r.score(w)
		if err != nil {
			return nil, nil, fmt.Errorf("commits %s: %w", t.name, err)
		}
		delay := func(delays []time.Duration, q float64) string { return figure(millis(quantile(delays, q))) }
		var p50, p99 string
		if w.followsCommits() {
			p50 = delay(s.fromCommit, 0.5)
			p99 = delay(s.fromCommit, 0.99)
		}
		scores[w] = s
		rows = append(rows, []string{
			w.String(), p50, p99, delay(s.fromProduce, 0.5), delay(s.fromProduce, 0.99), figure(s.throughput),
			figure(s.reads), figure(s.writes), figure(100*s.cpu) + "%", figure(mebibytes(s.resident)),
		})
	}
	b.table("Commits "+t.name+" (ms; requests are for each dependency)", rows)
	return scores, r, nil
}

func (s score) median() float64 { return millis(quantile(s.fromCommit, 0.5)) }

// delay returns a quantile of the milliseconds from produce to handler.
func (s score) delay(q float64) float64 { return millis(quantile(s.fromProduce, q)) }
