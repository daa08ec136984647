package core_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// answer is a reply for one partition, as the naive model keeps it.
type answer struct {
	reading.Offset

	askedAt, answeredAt time.Time
}

// modelGroup is a gate behind one group, and the naive view of that group: every answer so far.
type modelGroup struct {
	rigGate

	name     string
	failed   bool // The latest reading, as a whole.
	readings [rigPartitions][]answer
}

type modelHold struct {
	*core.Message

	group *modelGroup
	// After a report, the message came back at cameBack, for a pause of that length less the jitter.
	cameBack time.Time
	pause    time.Duration
}

// reply is an answer that is on its way.
type reply struct {
	reading.Answer

	askedAt time.Time
}

type model struct {
	*testing.T
	*rig

	rng        *rand.Rand
	beganAt    time.Time
	groups     []*modelGroup
	ends       [rigPartitions][]answer
	startsRead [rigPartitions][]answer
	replies    []reply
	holds      []modelHold
	counts     map[string]int
	rough      bool // Handlers report their groups.
}

func newModel(t *testing.T, seed uint64, counts map[string]int) *model {
	m := &model{T: t, rig: newRig(), rng: rand.New(rand.NewPCG(seed, 0)), counts: counts, rough: true}
	m.beganAt = m.now
	for _, name := range []string{"graph", "aggregates"} {
		m.groups = append(m.groups, &modelGroup{rigGate: m.gate(name), name: name})
	}
	return m
}

// allows is the rule, worked out from nothing but the lists of answers. It may
// pass if the latest reading is good, fresh and past it, and a commit beyond the
// end is not yet found out. It must pass if the end has been read since as well.
func (m *model) allows(h modelHold) (may, must bool) {
	readings := h.group.readings[h.Partition]
	if len(readings) == 0 || h.group.failed {
		return false, false
	}
	last := readings[len(readings)-1]
	if last.Err != nil || last.Offset.Offset <= h.Offset || !last.askedAt.After(h.NotBefore) || m.now.Sub(last.askedAt) > rigMaxAge {
		return false, false
	}
	endReadAfter := func(at time.Time) bool {
		return slices.ContainsFunc(m.ends[h.Partition], func(end answer) bool { return end.Err == nil && end.askedAt.After(at) })
	}
	if last.Offset.Offset <= rigEnd {
		return endReadAfter(h.NotBefore), endReadAfter(last.answeredAt)
	}
	seenAt := last.answeredAt
	for _, r := range slices.Backward(readings) {
		if r.Err == nil && r.Offset.Offset != last.Offset.Offset {
			break
		}
		if r.Err == nil {
			seenAt = r.answeredAt
		}
	}
	m.counts["beyond the end"]++
	return endReadAfter(h.NotBefore) && !endReadAfter(seenAt) && m.now.Sub(seenAt) <= 2*time.Second, false
}

// marks is the rule for skips, from the same lists. A message may be marked if a step over it crossed a start that was seen
// before the step's first reading. It must be if that was the latest start, the group had to reset, and it hasn't gone back since.
func (m *model) marks(h modelHold) (may, must bool) {
	before := answer{Offset: reading.Offset{Offset: reading.None}}
	for _, r := range h.group.readings[h.Partition] {
		if r.Err != nil {
			continue
		}
		from, to, latest := before.Offset.Offset, r.Offset.Offset, int64(0)
		over := from <= h.Offset && h.Offset < to
		for _, start := range m.startsRead[h.Partition] {
			if start.answeredAt.Before(before.askedAt) {
				may = may || over && max(from, 0) < start.Offset.Offset && start.Offset.Offset <= to
			}
			if start.answeredAt.Before(r.answeredAt) {
				latest = start.Offset.Offset
				if !start.answeredAt.Before(before.askedAt) {
					latest = math.MaxInt64 // It may have moved between the two readings.
				}
			}
		}
		must = must && to >= from || over && from != reading.None && latest-from > 2 && latest <= to
		before = r
	}
	return may, must
}

// mayDoubt reports whether a step over the message began where a consumer couldn't go on, and came 10 s or more into the run.
func (m *model) mayDoubt(h modelHold) bool {
	readings := slices.DeleteFunc(slices.Clone(h.group.readings[h.Partition]), func(r answer) bool { return r.Err != nil })
	for i := 1; i < len(readings); i++ {
		from, to := readings[i-1].Offset.Offset, readings[i].Offset.Offset
		over := from <= h.Offset && h.Offset < to
		late := readings[i].askedAt.Sub(m.beganAt) >= 10*time.Second
		if over && late && from < m.starts[h.Partition] {
			return true
		}
	}
	return false
}

func (m *model) disturb() {
	g, p := m.groups[m.rng.IntN(len(m.groups))], m.rng.Int32N(rigPartitions)
	commit := &m.commits[g.name][p]
	m.now = m.now.Add(time.Duration(m.rng.Int64N(int64(40 * time.Millisecond))))
	switch n := m.rng.IntN(100); {
	case n < 12:
		*commit = min(*commit+1+m.rng.Int64N(8), rigEnd)
	case n < 15:
		*commit = m.rng.Int64N(*commit+2) - 1 // A rewind, or a deleted group.
	case n < 17:
		*commit = rigEnd + 1 + m.rng.Int64N(3)
	case n < 18:
		m.starts[p] = min(m.starts[p]+m.rng.Int64N(12), rigEnd)
	case n < 47 && len(m.inFlight) > 0:
		m.look(m.rng.IntN(len(m.inFlight)), m.rng.IntN(10))
	case n < 77 && len(m.replies) > 0:
		m.deliver(m.rng.IntN(len(m.replies))) // Replies come in any order.
	case n < 92:
		m.arrive(g, p)
	case n < 99 && len(m.holds) > 0:
		i := m.rng.IntN(len(m.holds))
		m.GiveUp(m.holds[i].Message, m.tick())
		m.holds = slices.Delete(m.holds, i, i+1)
	default:
		m.now = m.now.Add(time.Duration(m.rng.Int64N(int64(rigMaxAge))))
	}
	m.poll()
}

// look has Kafka take a request. With a fault of 0 all of it fails, and with 1 a partition.
func (m *model) look(i, fault int) {
	s := m.inFlight[i]
	m.inFlight = slices.Delete(m.inFlight, i, i+1)
	event := m.reply(s.Request)
	spoil := func(offsets []reading.Offset) {
		offsets[m.rng.IntN(len(offsets))] = reading.Offset{Offset: rigEnd, Err: errInjected}
	}
	switch e := event.(type) {
	case reading.CommitsRead:
		switch fault {
		case 0:
			e.Err = errInjected
		case 1:
			spoil(e.Offsets[rigTopic])
		}
		event = e
	case reading.EndsRead:
		if fault <= 2 {
			spoil(e.Offsets[rigTopic])
			m.counts["failed ends"]++
		}
	}
	m.replies = append(m.replies, reply{event, s.at})
}

func (m *model) deliver(i int) {
	r := m.replies[i]
	m.replies = slices.Delete(m.replies, i, i+1)
	m.Step(r.Answer, m.tick())
	switch e := r.Answer.(type) {
	case reading.CommitsRead:
		g := m.groups[slices.IndexFunc(m.groups, func(g *modelGroup) bool { return g.name == e.Group })]
		g.failed = e.Err != nil
		for i, p := range e.Partitions[rigTopic] {
			if n := len(g.readings[p]); n > 0 {
				require.True(m, r.askedAt.After(g.readings[p][n-1].answeredAt), "two readings of a group were in flight")
			}
			if !g.failed {
				g.readings[p] = append(g.readings[p], answer{e.Offsets[rigTopic][i], r.askedAt, m.now})
			}
		}
		if len(e.Partitions[rigTopic]) < rigPartitions {
			m.counts["partial readings"]++
		}
	case reading.StartsRead:
		for i, p := range e.Share[rigTopic] {
			var latest answer
			if n := len(m.startsRead[p]); n > 0 {
				latest = m.startsRead[p][n-1]
			}
			if e.Offsets[rigTopic][i].Offset != latest.Offset.Offset && r.askedAt.After(latest.askedAt) {
				m.startsRead[p] = append(m.startsRead[p], answer{e.Offsets[rigTopic][i], r.askedAt, m.now})
			}
		}
	case reading.EndsRead:
		for i, p := range e.Share[rigTopic] {
			m.ends[p] = append(m.ends[p], answer{e.Offsets[rigTopic][i], r.askedAt, m.now})
		}
	}
	m.poll()
}

func (m *model) arrive(g *modelGroup, p int32) {
	q := reading.Query{Partition: p, Offset: m.rng.Int64N(rigEnd), Since: m.tick()}
	cursor := g.cursor(p)
	if m.rng.IntN(4) == 0 {
		m.Arrive(cursor, &q, time.Time{}, 0, m.now)
	}
	h := core.NewMessage(cursor, q, time.Time{})
	m.holds, m.woken[h] = append(m.holds, modelHold{Message: h, group: g}), true
}

// comeBack has the handler report the group, and the message arrive again.
func (m *model) comeBack(h modelHold) {
	require.NoError(m, m.Unavailable(h.Cursor, h.Offset, h.group.name, errInjected, m.tick()))
	q := h.Query
	require.False(m, m.Arrive(h.Cursor, &q, time.Time{}, 0, m.tick()))
	h.Message, h.cameBack, h.pause = core.NewMessage(h.Cursor, q, time.Time{}), m.now, min(max(2*h.pause, 100*time.Millisecond), 5*time.Second)
	m.holds, m.woken[h.Message] = append(m.holds, h), true
	m.counts["reports"]++
}

// wake does what a waiting goroutine does: it looks again only if it has been woken, or its time has come.
func (m *model) wake() {
	m.tick()
	var reported []modelHold
	m.holds = slices.DeleteFunc(m.holds, func(h modelHold) bool {
		may, must := m.allows(h)
		paused := m.now.Sub(h.cameBack)
		may, must = may && paused >= h.pause*4/5, must && paused >= h.pause
		if !m.woken[h.Message] && (h.WakeAt.IsZero() || m.now.Before(h.WakeAt)) {
			require.False(m, must, "a message that must pass was not woken: %+v", h.Query)
			return false
		}
		delete(m.woken, h.Message)
		early, released := m.Release(h.Message, m.now)
		if released {
			require.True(m, may, "released early: %+v", h.Query)
			m.counts["released"]++
			mayMark, mustMark := m.marks(h)
			if early != nil && early.Reason == core.Skipped {
				require.True(m, mayMark, "%+v went as %+v", h.Query, early)
			} else {
				require.False(m, mustMark, "%+v went as %+v", h.Query, early)
				require.True(m, early == nil || early.Reason == core.Unproven && m.mayDoubt(h), "%+v went as %+v", h.Query, early)
			}
			if mustMark {
				m.counts["skipped"]++
			}
			if !h.NotBefore.IsZero() && m.rough && m.rng.IntN(3) > 0 {
				reported = append(reported, h)
			}
		} else {
			require.False(m, must, "held for no reason: %+v on %+v", h.Query, h.Blocker(m.now))
			m.counts["held"]++
		}
		return released
	})
	for _, h := range reported {
		m.comeBack(h)
	}
	m.poll()
}

func TestTheTrackerAgreesWithANaiveModel(t *testing.T) {
	counts := map[string]int{}
	modelSeeds := seeds(100)
	for seed := range uint64(modelSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed, counts)
			for range 1000 {
				m.disturb()
				m.wake()
			}

			m.rough = false
			for _, g := range m.groups {
				m.commits[g.name] = []int64{rigEnd, rigEnd, rigEnd}
			}
			for i := 0; i < 300 || i < 600 && slices.ContainsFunc(m.holds, func(h modelHold) bool { return h.pause > 0 }); i++ {
				m.now = m.now.Add(10 * time.Millisecond)
				for m.poll(); len(m.inFlight) > 0; {
					m.look(0, 9)
				}
				for len(m.replies) > 0 {
					m.deliver(0)
				}
				m.wake()
			}
			require.Empty(t, m.holds, "all is committed")
			require.InDelta(t, 20, count[*reading.ReadCommits](m.run(10*time.Second)), 2, "nothing waits, so each group is read once a second")
		})
	}
	for _, what := range []string{"released", "held", "beyond the end", "failed ends", "partial readings", "reports", "skipped"} {
		require.Greater(t, counts[what], 5*modelSeeds, "too few cases of: %s", what)
	}
}
