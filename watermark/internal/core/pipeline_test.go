package core_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/reading"
)

const pipelineSeeds = 200

// pipelineRandom returns a random pipeline in which all that can go wrong does, for as long as it is rough.
func pipelineRandom(seed uint64) *pipelineTracker {
	shape := []pipelineShape{pipelineThen, pipelineThen, pipelineBarrier, pipelineAside, pipelineWithin}[seed%5]
	stages := 1 + int(seed/5%4)
	if shape == pipelineThen || shape == pipelineWithin {
		stages = max(stages, 2)
	}
	w := pipelineNewWorld(seed, shape, stages)
	for i, s := range w.stages {
		if i > 0 && w.oneIn(4) {
			s.group = w.stages[w.IntN(i)].group
		}
		interval, batched := 50*time.Millisecond+w.upTo(time.Second), w.oneIn(2)
		w.every(interval, func() {
			w.work(s)
			w.commit(s)
		})
		if !batched {
			w.every(interval/3, func() { w.work(s) })
		}
	}
	t := pipelineTrack(w)
	t.rough, t.flaky = true, true
	whileRough := func(period time.Duration, run func()) {
		w.every(period, func() {
			if t.rough {
				run()
			}
		})
	}
	whileRough(150*time.Millisecond, func() { w.write(w.anyLog(w.stages[0].in), nil) })
	whileRough(300*time.Millisecond, func() { w.write(w.anyLog(w.held), nil) })
	lossy := w.oneIn(2)
	whileRough(400*time.Millisecond, func() { t.disturb(lossy) })
	whileRough(2*time.Second, t.pauseFollowers)
	return t
}

// pauseFollowers stops the replication of any log for a while. Its leader may die meanwhile,
// and the lost offsets may be given to new records before the tracker looks again.
func (t *pipelineTracker) pauseFollowers() {
	topic := t.stages[t.IntN(len(t.stages))].in
	if t.oneIn(3) {
		topic = t.held
	}
	l := t.anyLog(topic)
	l.pause()
	t.after(t.upTo(3*time.Second), func() {
		if t.oneIn(2) {
			lost := l.failOver()
			for range lost * t.IntN(2) {
				t.write(t.anyLog(t.stages[0].in), nil)
				t.write(l, nil)
			}
		}
		l.paused = false
	})
}

// disturb does one random thing to a stage or its topic. Unless lossy, only what is committed is deleted.
func (t *pipelineTracker) disturb(lossy bool) {
	s := t.stages[t.IntN(len(t.stages))]
	l := t.anyLog(s.in)
	switch n := t.IntN(20); {
	case n < 3:
		t.write(l, nil)
	case n < 7:
		txn := &pipelineTxn{}
		t.write(l, txn)
		t.write(t.anyLog(s.in), txn)
		t.after(t.upTo(2*time.Second), func() { t.finish(txn, t.oneIn(2)) })
	case n < 10 && lossy:
		l.move(max(l.start, l.stable()-t.Int64N(3)), l.committed)
	case n < 12:
		l.move(max(l.start, l.committed), l.committed)
	case n < 14 && len(s.in.logs) < 6:
		s.in.grow()
	case n < 16:
		s.down = true
		t.after(t.upTo(2*time.Second), func() { s.down = false })
	case n < 18 && l.committed > l.start:
		to := l.start + t.Int64N(l.committed-l.start)
		if lossy && t.oneIn(3) {
			to = reading.None
		}
		t.rewind(s, l, to)
		t.rewound()
	case n < 19:
		t.skipLost(s)
	case t.oneIn(2):
		t.brokerGone(int32(t.IntN(3)), t.now.Add(time.Duration(t.IntN(6))*time.Second)) // From all recent targets to none.
	}
}

func TestPipelineIsNeverEarlyAndEndsUpClear(t *testing.T) {
	t.Parallel()
	var released int64
	var marked int
	runs := seeds(pipelineSeeds)
	for seed := range uint64(runs) {
		p := pipelineRandom(seed)
		require.NoError(t, p.run(15*time.Second), "seed %d", seed)
		for _, consumer := range p.consumers {
			released += consumer.next
		}

		p.rough, p.flaky = false, false
		require.NoError(t, p.run(12*time.Second), "seed %d", seed)
		for _, v := range p.holding() {
			l := p.topics[v.Stage.Topic].logs[v.Partition]
			require.Greater(t, l.start, l.committed, "seed %d: only what was deleted may hold a quiet pipeline, not %+v", seed, v)
			if p.origin || v.Stage.Topic != p.held.name {
				require.Equal(t, reading.DeletedUnread, v.State, "seed %d", seed)
			}
		}

		for _, s := range p.stages {
			p.skipLost(s)
		}
		require.NoError(t, p.run(8*time.Second), "seed %d", seed)
		require.Empty(t, p.holding(), "seed %d", seed)

		// The candidates are lost and have to be made again, from proofs that can't be.
		for _, s := range p.stages {
			for _, l := range s.in.logs {
				l.move(l.end(), l.committed)
			}
		}
		p.brokerGone(0, time.Time{})
		require.NoError(t, p.run(3*time.Second), "seed %d", seed)
		require.Empty(t, p.holding(), "seed %d, with every topic emptied", seed)
		marked += p.marked
	}
	assert.Greater(t, marked, runs, "too little was skipped to show much")
	assert.Greater(t, released, int64(20*runs), "too little was released among the faults to show much")
}

func TestPipelineModelCatchesAWrongTarget(t *testing.T) {
	t.Parallel()
	for name, reader := range map[string]func() func(*pipelineTopic) []int64{
		"the last stable offset": func() func(*pipelineTopic) []int64 {
			return func(topic *pipelineTopic) []int64 { return topic.offsets((*pipelineLog).stable) }
		},
		"the high watermark": func() func(*pipelineTopic) []int64 {
			return func(topic *pipelineTopic) []int64 { return topic.offsets((*pipelineLog).highWatermark) }
		},
		"ends that were read before the commit": func() func(*pipelineTopic) []int64 {
			earlier := map[*pipelineLog]int64{}
			return func(topic *pipelineTopic) []int64 {
				return topic.offsets(func(l *pipelineLog) (end int64) {
					end, earlier[l] = earlier[l], l.end()
					return end
				})
			}
		},
	} {
		var err error
		for seed := uint64(0); seed < pipelineSeeds && err == nil; seed++ {
			p := pipelineRandom(seed)
			p.ends = reader()
			err = p.run(15 * time.Second)
		}
		assert.ErrorContains(t, err, "early", name)
	}
}

func TestPipelineModelCatchesAWatermarkFromTheLogEnd(t *testing.T) {
	t.Parallel()
	var err error
	for seed := uint64(0); seed < pipelineSeeds && err == nil; seed++ {
		p := pipelineRandom(seed)
		p.replicated = p.ends
		err = p.run(15 * time.Second)
	}
	assert.ErrorContains(t, err, "early")
}

// pipelineSteady returns a pipeline under even load, whose stages keep up and commit on a timer.
func pipelineSteady(seed uint64, shape pipelineShape, stages int, interval time.Duration, perSecond int) *pipelineTracker {
	w := pipelineNewWorld(seed, shape, stages)
	for _, s := range w.stages {
		w.every(interval/10, func() { w.work(s) })
		w.every(interval, func() { w.commit(s) })
	}
	w.every(time.Second/time.Duration(perSecond), func() {
		w.write(w.anyLog(w.stages[0].in), nil)
		if shape == pipelineAside {
			w.write(w.anyLog(w.held), nil)
		}
	})
	return pipelineTrack(w)
}

func TestPipelineTrailsByOneCommitIntervalForEachStage(t *testing.T) {
	t.Parallel()
	// It also takes the tracker a moment to see the last commit.
	const reading = 100 * time.Millisecond
	longest := 4
	if testing.Short() {
		longest = 2
	}
	for _, interval := range []time.Duration{100 * time.Millisecond, time.Second, 8 * time.Second} {
		for stages := 1; stages <= longest; stages++ {
			for i, shape := range []pipelineShape{pipelineBarrier, pipelineAside, pipelineThen} {
				if shape == pipelineThen && stages == 1 {
					continue
				}
				name := fmt.Sprintf("%s, %d stages that commit every %s", shape, stages, interval)
				p := pipelineSteady(uint64(4*i+stages), shape, stages, interval, int(24*time.Second/interval))
				require.NoError(t, p.run(max(8*interval, 2*time.Second)), name)
				p.trail = 0
				require.NoError(t, p.run(12*interval), name)
				t.Logf("%s: %s", name, p.trail.Round(time.Millisecond))
				assert.Positive(t, p.trail, name)
				assert.LessOrEqual(t, p.trail, time.Duration(stages)*interval+reading, name)
			}
		}
	}
}

func TestPipelineMovesInSmallStepsBehindABacklog(t *testing.T) {
	t.Parallel()
	const lag = time.Minute
	for _, shape := range []pipelineShape{pipelineThen, pipelineAside} {
		p := pipelineSteady(3, shape, 2, time.Second, 10)
		p.stages[1].lag = lag
		require.NoError(t, p.run(lag+lag/6))
		require.Positive(t, p.consumers[0].next, shape)
		p.trail = 0 // If nothing was made from the very first records, their message needed no commit, but no target can show that.
		require.NoError(t, p.run(2*lag))
		t.Logf("%s: %s", shape, p.trail.Round(time.Millisecond))
		assert.Greater(t, p.consumers[0].next, p.held.logs[0].end()/2, shape)
		assert.Less(t, p.trail, lag/6, shape)
	}
}

func TestPipelineRequestsDoNotFollowMessages(t *testing.T) {
	t.Parallel()
	for _, shape := range []pipelineShape{pipelineThen, pipelineAside} {
		steps := func(perSecond int) int {
			p := pipelineSteady(1, shape, 3, time.Second, perSecond)
			require.NoError(t, p.run(10*time.Second))
			require.Positive(t, p.consumers[0].next)
			return p.steps
		}
		few, many := steps(50), steps(1000)
		t.Logf("%s: %d and %d steps in 10 s", shape, few, many)
		assert.Less(t, many, few*3/2, shape)
	}
}

// pipelineSize counts the values that can be reached from v.
func pipelineSize(v reflect.Value, seen map[uintptr]bool) int {
	size := 1
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && !seen[v.Pointer()] {
			seen[v.Pointer()] = true
			size += pipelineSize(v.Elem(), seen)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			size += pipelineSize(v.Field(i), seen)
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			size += pipelineSize(element, seen)
		}
	}
	return size
}

func TestPipelineWithAStageDownStaysSmallAndNamesIt(t *testing.T) {
	t.Parallel()
	for _, shape := range []pipelineShape{pipelineThen, pipelineAside} {
		for down := 1; down < 3; down++ {
			p := pipelineSteady(2, shape, 3, time.Second, 5)
			require.NoError(t, p.run(10*time.Second))
			p.stages[down].down, p.stages[down].transactional = true, false
			p.abort(p.stages[down])
			require.NoError(t, p.run(time.Minute))
			size, steps := pipelineSize(reflect.ValueOf(p.core), map[uintptr]bool{}), p.steps

			require.NoError(t, p.run(3*time.Minute))
			assert.LessOrEqual(t, pipelineSize(reflect.ValueOf(p.core), map[uintptr]bool{}), size*11/10, shape)
			assert.Less(t, p.steps-steps, 10*180, "steps in 180 s")
			for _, consumer := range p.consumers {
				v := p.watched.Report.Dependencies[0].Judge(consumer.hold.Query, p.now)
				assert.Equal(t, reading.Stalled, v.State)
				assert.Equal(t, p.stages[down].name(), v.Stage)
			}

			p.stages[down].down = false
			require.NoError(t, p.run(5*time.Second))
			assert.Greater(t, p.consumers[0].next, p.held.logs[0].end()*9/10, "it catches up")
		}
	}
}

// pipelineByHand returns two stages with one and two partitions, which move only when told to.
func pipelineByHand() (p *pipelineTracker, derived []*pipelineLog) {
	w := pipelineNewWorld(0, pipelineThen, 2)
	for i, s := range w.stages {
		s.in.logs, s.transactional, s.pastMarkers = nil, false, false
		for range i + 1 {
			s.in.grow()
		}
	}
	return pipelineTrack(w), w.stages[1].in.logs
}

// derive has the first stage make one record from a new message, and commit.
func (t *pipelineTracker) derive(to *pipelineLog, txn *pipelineTxn) {
	l := t.held.logs[0]
	t.write(l, nil).handlings = []pipelineHandling{{outputs: []*pipelineRecord{t.write(to, txn)}}}
	l.position, l.committed = l.end(), l.end()
}

// catchUp has the last stage handle all that it can, and commit.
func (t *pipelineTracker) catchUp() {
	t.work(t.stages[1])
	t.commit(t.stages[1])
}

func TestPipelineDistrustsACommitAboveAFallenEnd(t *testing.T) {
	t.Parallel()
	p, derived := pipelineByHand()
	for range 5 {
		p.derive(derived[0], nil)
	}
	p.catchUp()
	require.NoError(t, p.run(3*time.Second))
	require.Empty(t, p.holding())

	derived[0].records = derived[0].records[:2]
	p.derive(derived[0], nil)
	require.NoError(t, p.run(3*time.Second))
	require.Len(t, p.holding(), 1)
	assert.Equal(t, reading.BeyondEnd, p.holding()[0].State)
}

func TestPipelineHoldsForUnreplicatedRecordsUntilTheyAreLost(t *testing.T) {
	t.Parallel()
	p, derived := pipelineByHand()
	txn := &pipelineTxn{}
	p.derive(derived[1], txn)
	p.finish(txn, true)
	p.derive(derived[0], nil)
	require.NoError(t, p.run(time.Second))
	p.catchUp()
	require.NoError(t, p.run(3*time.Second))
	derived[1].move(derived[1].end(), derived[1].committed) // Only the tracker's proof tells that this deletes a marker.

	derived[0].pause()
	p.derive(derived[0], nil)
	p.catchUp()
	require.NoError(t, p.run(3*time.Second))
	steps := p.steps
	require.NoError(t, p.run(10*time.Second))
	assert.Less(t, p.steps-steps, 70, "steps in 10 s")
	require.Len(t, p.holding(), 1)
	assert.Equal(t, reading.Behind, p.holding()[0].State)
	assert.ErrorContains(t, p.holding()[0].Err, "followers have yet to copy")

	require.Equal(t, 1, derived[0].failOver())
	require.NoError(t, p.run(2*time.Second))
	assert.Empty(t, p.holding())
}

func TestPipelineProvesTailsDuringALongHold(t *testing.T) {
	t.Parallel()
	p, derived := pipelineByHand()
	p.derive(derived[0], nil)
	require.NoError(t, p.run(3*time.Second))
	txn := &pipelineTxn{}
	p.write(derived[1], txn)
	p.finish(txn, false)
	require.NoError(t, p.run(3*time.Second))

	derived[1].move(derived[1].end(), reading.None)
	p.derive(derived[0], nil)
	p.catchUp()
	require.NoError(t, p.run(3*time.Second))
	assert.Empty(t, p.holding())
}

func TestPipelineNamesTheTransactionBehindAMarker(t *testing.T) {
	t.Parallel()
	p, derived := pipelineByHand()
	p.derive(derived[1], &pipelineTxn{})
	require.NoError(t, p.run(3*time.Second))
	txn := &pipelineTxn{}
	p.derive(derived[0], txn)
	p.finish(txn, true)
	require.NoError(t, p.run(time.Second))
	p.derive(derived[1], nil)
	p.catchUp()
	require.NoError(t, p.run(3*time.Second))

	require.Len(t, p.holding(), 1)
	v := p.holding()[0]
	assert.Equal(t, reading.OpenTransaction, v.State)
	assert.EqualValues(t, 1, v.Partition)
}
