package core_test

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// pipelineClock runs events in the order of fake time. No two share an instant.
type pipelineClock struct {
	*rand.Rand

	now    time.Time
	events pipelineEvents
}

type pipelineEvent struct {
	at  time.Time
	run func()
}

type pipelineEvents []pipelineEvent

func (e pipelineEvents) Len() int           { return len(e) }
func (e pipelineEvents) Less(i, j int) bool { return e[i].at.Before(e[j].at) }
func (e pipelineEvents) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *pipelineEvents) Push(x any)        { *e = append(*e, x.(pipelineEvent)) }
func (e *pipelineEvents) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (c *pipelineClock) after(d time.Duration, run func()) {
	heap.Push(&c.events, pipelineEvent{c.now.Add(d), run})
}

// every starts at a random phase.
func (c *pipelineClock) every(period time.Duration, run func()) {
	var tick func()
	tick = func() {
		c.after(period, tick)
		run()
	}
	c.after(c.upTo(period), tick)
}

func (c *pipelineClock) next() {
	e := heap.Pop(&c.events).(pipelineEvent)
	c.now = c.now.Add(max(e.at.Sub(c.now), 1))
	e.run()
}

func (c *pipelineClock) upTo(d time.Duration) time.Duration { return time.Duration(c.Int64N(int64(d))) }
func (c *pipelineClock) oneIn(n int) bool                   { return c.IntN(n) == 0 }

// pipelineRecord is what lies at one offset, with the ground truth about it.
type pipelineRecord struct {
	marker      bool
	lost        bool // It died with its leader.
	txn         *pipelineTxn
	origin      []int64 // The first topic's high watermarks when it was written.
	handlings   []pipelineHandling
	writtenAt   time.Time
	committedAt time.Time
}

// pipelineHandling is one time that a stage handled a record.
type pipelineHandling struct {
	outputs []*pipelineRecord
	txn     *pipelineTxn
	undone  bool // By a rewind.
}

type pipelineTxn struct {
	committed, aborted bool
	logs               []*pipelineLog
}

// void reports whether no group is ever given the record.
func (r *pipelineRecord) void() bool { return r.marker || r.lost || r.txn != nil && r.txn.aborted }

// done reports whether the record and all that came of it has been handled.
// With current set, work that a rewind has undone must have been done again.
func (r *pipelineRecord) done(current bool) bool {
	handled, followed := false, false
	for _, h := range r.handlings {
		if h.txn == nil || h.txn.committed {
			handled = handled || !current || !h.undone
			followed = followed || !slices.ContainsFunc(h.outputs, func(o *pipelineRecord) bool { return !o.done(current) })
		}
	}
	return r.void() || handled && followed
}

// doneAt returns when the last commit for the record or its outputs was made.
func (r *pipelineRecord) doneAt() time.Time {
	at := r.committedAt
	for _, h := range r.handlings {
		for _, o := range h.outputs {
			if !o.void() && o.doneAt().After(at) {
				at = o.doneAt()
			}
		}
	}
	return at
}

// pipelineLog is a partition, with the progress of the one stage that reads it.
type pipelineLog struct {
	records []*pipelineRecord
	start   int64
	open    map[*pipelineTxn]int64 // Where each began.

	paused bool  // The followers copy nothing,
	copied int64 // and had got this far.

	position  int64
	committed int64
	doneBelow int64 // Saves mayPass from checking a record twice.
	overtaken bool  // The start has at some time been above the commit.
}

func (l *pipelineLog) end() int64 { return int64(len(l.records)) }

func (l *pipelineLog) highWatermark() int64 {
	if l.paused {
		return l.copied
	}
	return l.end()
}

// pause stops the followers. Writes are still acknowledged, as with acks=1.
func (l *pipelineLog) pause() {
	l.copied = l.highWatermark()
	l.paused = true
}

// failOver lets a follower lead, and returns how many records died with the old leader.
// It spares a log whose tail has a transaction, since those are written with acks=all.
func (l *pipelineLog) failOver() int {
	tail := l.records[l.highWatermark():]
	if slices.ContainsFunc(tail, func(r *pipelineRecord) bool { return r.marker || r.txn != nil }) {
		return 0
	}
	for _, r := range tail {
		r.lost = true
	}
	l.records = l.records[:l.highWatermark()]
	l.paused = false
	return len(tail)
}

func (l *pipelineLog) stable() int64 {
	stable := l.highWatermark()
	for _, first := range l.open {
		stable = min(stable, first)
	}
	return stable
}

// probe returns the first offset, from the given one on, that isn't known to be void.
func (l *pipelineLog) probe(from int64) (int64, reading.Stop) {
	if from < l.start || from > l.end() {
		return from, reading.AtDeleted
	}
	for stable := l.stable(); from < stable; from++ {
		if !l.records[from].void() {
			return from, reading.AtRecord
		}
	}
	if from < l.highWatermark() {
		return from, reading.AtOpen
	}
	if from < l.end() {
		return from, reading.AtUnreplicated
	}
	return from, reading.AtEnd
}

func (l *pipelineLog) move(start, committed int64) {
	l.start, l.committed = start, committed
	l.overtaken = l.overtaken || start > max(committed, 0)
}

type pipelineTopic struct {
	name string
	logs []*pipelineLog
}

func (t *pipelineTopic) grow() {
	t.logs = append(t.logs, &pipelineLog{committed: reading.None, open: map[*pipelineTxn]int64{}})
}

func (t *pipelineTopic) offsets(of func(*pipelineLog) int64) []int64 {
	offsets := make([]int64, len(t.logs))
	for p, l := range t.logs {
		offsets[p] = of(l)
	}
	return offsets
}

// pipelineStage is a service that reads committed records, and commits after its output is written.
type pipelineStage struct {
	group   string
	in, out *pipelineTopic // The last stage has no output.

	transactional bool
	pastMarkers   bool // It commits as Kafka Streams does, and not as Flink does.
	down          bool
	lag           time.Duration // It handles no record that is younger.
	txn           *pipelineTxn
}

// pipelineWorld is Kafka and the services around it.
type pipelineWorld struct {
	*pipelineClock

	topics map[string]*pipelineTopic
	stages []*pipelineStage
	held   *pipelineTopic
	origin bool
	rough  bool // Transactions abort and linger, and stages fall behind.
}

// pipelineShape says where the held topic lies.
type pipelineShape string

const (
	pipelineThen    pipelineShape = "then"    // The first stage reads it.
	pipelineBarrier pipelineShape = "barrier" // The same, and it is its own origin.
	pipelineAside   pipelineShape = "origin"  // A service outside the chain writes it.
	pipelineWithin  pipelineShape = "within"  // The first stage writes it.
)

func pipelineNewWorld(seed uint64, shape pipelineShape, stages int) *pipelineWorld {
	w := &pipelineWorld{
		pipelineClock: &pipelineClock{Rand: rand.New(rand.NewPCG(seed, 5)), now: time.Unix(1_000_000, 0)},
		topics:        map[string]*pipelineTopic{}, origin: shape != pipelineThen,
	}
	for i := range stages {
		s := &pipelineStage{group: fmt.Sprint("group", i), in: w.topic(), transactional: w.oneIn(2), pastMarkers: w.oneIn(2)}
		if i > 0 {
			w.stages[i-1].out = s.in
		}
		w.stages = append(w.stages, s)
	}
	switch shape {
	case pipelineAside:
		w.held = w.topic()
	case pipelineWithin:
		w.held = w.stages[1].in
	default:
		w.held = w.stages[0].in
	}
	return w
}

func (w *pipelineWorld) topic() *pipelineTopic {
	t := &pipelineTopic{name: fmt.Sprint("topic", len(w.topics))}
	for range 1 + w.IntN(3) {
		t.grow()
	}
	w.topics[t.name] = t
	return t
}

func (w *pipelineWorld) anyLog(t *pipelineTopic) *pipelineLog { return t.logs[w.IntN(len(t.logs))] }

func (w *pipelineWorld) write(l *pipelineLog, txn *pipelineTxn) *pipelineRecord {
	if _, begun := l.open[txn]; txn != nil && !begun {
		l.open[txn], txn.logs = l.end(), append(txn.logs, l)
	}
	r := &pipelineRecord{txn: txn, writtenAt: w.now}
	l.records = append(l.records, r)
	r.origin = w.stages[0].in.offsets((*pipelineLog).highWatermark)
	return r
}

// finish decides a transaction. Its markers land one by one, after the stage's commit shows.
func (w *pipelineWorld) finish(txn *pipelineTxn, commit bool) {
	txn.committed, txn.aborted = commit, !commit
	for _, l := range txn.logs {
		delay := 5 * time.Millisecond
		if w.rough && w.oneIn(3) {
			delay = time.Second
		}
		w.after(w.upTo(delay), func() {
			delete(l.open, txn)
			l.records = append(l.records, &pipelineRecord{marker: true})
		})
	}
}

// work has the stage handle what it can be given. Each record makes none to two on any partitions.
func (w *pipelineWorld) work(s *pipelineStage) {
	for _, l := range s.in.logs {
		if s.down || w.rough && w.oneIn(4) {
			continue
		}
		for stable := l.stable(); l.position < stable; l.position++ {
			r := l.records[l.position]
			if r.void() {
				continue
			}
			if l.position < l.start || w.now.Sub(r.writtenAt) < s.lag || w.rough && w.oneIn(20) {
				break // What was deleted unread waits for skipLost.
			}
			if s.transactional && s.txn == nil {
				s.txn = &pipelineTxn{}
			}
			h := pipelineHandling{txn: s.txn}
			for n := w.IntN(3); n > 0 && s.out != nil; n-- {
				h.outputs = append(h.outputs, w.write(w.anyLog(s.out), s.txn))
			}
			r.handlings = append(r.handlings, h)
		}
	}
}

func (w *pipelineWorld) commit(s *pipelineStage) {
	if s.down {
		return
	}
	if s.txn != nil && w.rough && w.oneIn(4) {
		w.abort(s)
		return
	}
	if s.txn != nil {
		w.finish(s.txn, true)
		s.txn = nil
	}
	for _, l := range s.in.logs {
		for offset := max(l.committed, 0); offset < l.position; offset++ {
			if r := l.records[offset]; !r.void() || s.pastMarkers {
				l.committed, r.committedAt = offset+1, w.now
			}
		}
	}
}

func (w *pipelineWorld) abort(s *pipelineStage) {
	if s.txn != nil {
		w.finish(s.txn, false)
		s.txn = nil
	}
	for _, l := range s.in.logs {
		l.position = max(l.committed, 0)
	}
}

// rewind sets a commit back, or with None removes it, and undoes the work above it.
func (w *pipelineWorld) rewind(s *pipelineStage, l *pipelineLog, to int64) {
	l.move(l.start, to)
	w.abort(s)
	for _, r := range l.records[l.position:] {
		for i := range r.handlings {
			r.handlings[i].undone = true
		}
	}
}

// skipLost is an operator who gives up what was deleted, by moving the commit to the log's start.
func (w *pipelineWorld) skipLost(s *pipelineStage) {
	w.abort(s)
	for _, l := range s.in.logs {
		for ; l.position < l.start; l.position++ {
			r := l.records[l.position]
			l.committed, r.handlings = l.position+1, append(r.handlings, pipelineHandling{})
		}
	}
}

// mayPass is the ground truth for a message.
func (w *pipelineWorld) mayPass(message *pipelineRecord, current bool) bool {
	if !w.origin {
		return message.done(current)
	}
	for p, end := range message.origin {
		l, from := w.stages[0].in.logs[p], int64(0)
		if !current {
			from, l.doneBelow = min(l.doneBelow, end), max(l.doneBelow, end)
		}
		if slices.ContainsFunc(l.records[from:end], func(r *pipelineRecord) bool { return !r.done(current) }) {
			return false
		}
	}
	return true
}
