package core_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
)

const (
	modelTopic      = "payments"
	modelPartitions = 3
	modelEnd        = 40
	modelMaxAge     = 5 * time.Second
)

var errModel = errors.New("injected")

// modelGroup is a group in Kafka, the board's view of it, and the naive view: every answer so far.
type modelGroup struct {
	commits  [modelPartitions]int64
	route    *core.Route
	job      *core.Group
	inFlight []core.Reading
	answered []core.Reading
}

// passes is the whole rule, worked out from nothing but the list of answers.
func (g *modelGroup) passes(q core.Query, now time.Time) bool {
	if len(g.answered) == 0 {
		return false
	}
	r := slices.MaxFunc(g.answered, func(a, b core.Reading) int { return a.AskedAt.Compare(b.AskedAt) })
	o := r.Offsets[modelTopic][q.Partition]
	return r.Err == nil && o.Err == nil && o.Offset > q.Offset &&
		r.AskedAt.After(q.NotBefore) && now.Sub(r.AskedAt) <= modelMaxAge
}

type modelWaiter struct {
	*core.Waiter

	group *modelGroup
}

type model struct {
	*testing.T

	rng               *rand.Rand
	now               time.Time
	board             *core.Board
	groups            []*modelGroup
	waiters           []modelWaiter
	released, refused int
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{T: t, rng: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), board: core.NewBoard(modelMaxAge, 100)}
	for _, name := range []string{"graph", "aggregates"} {
		route := m.board.Route(modelTopic, false, []core.Stage{{Topic: modelTopic, Group: name}}, m.now)
		m.groups = append(m.groups, &modelGroup{commits: [...]int64{-1, -1, -1}, route: route, job: route.Groups()[0]})
	}
	m.board.Described(modelTopic, core.TopicInfo{Partitions: modelPartitions}, m.now, m.now)
	return m
}

func (m *model) tick() time.Time {
	m.now = m.now.Add(time.Millisecond)
	return m.now
}

func (m *model) step() {
	g, p := m.groups[m.rng.IntN(len(m.groups))], m.rng.Int32N(modelPartitions)
	m.tick()
	switch n := m.rng.IntN(100); {
	case n < 20:
		g.commits[p] = min(g.commits[p]+1+m.rng.Int64N(8), modelEnd)
	case n < 24:
		g.commits[p] = m.rng.Int64N(g.commits[p]+2) - 1 // A rewind, or a deleted group.
	case n < 45:
		m.begin(g, p)
	case n < 70 && len(g.inFlight) > 0:
		i := m.rng.IntN(len(g.inFlight)) // Replies come in any order.
		m.finish(g, g.inFlight[i])
		g.inFlight = slices.Delete(g.inFlight, i, i+1)
	case n < 90:
		m.arrive(g, p)
	case n < 97 && len(m.waiters) > 0:
		i := m.rng.IntN(len(m.waiters))
		m.waiters[i].group.route.Unpark(m.waiters[i].Waiter)
		m.waiters = slices.Delete(m.waiters, i, i+1)
	default:
		m.now = m.now.Add(time.Duration(m.rng.Int64N(int64(modelMaxAge))))
	}
}

func (m *model) begin(g *modelGroup, p int32) {
	r := g.reading(m.now)
	switch m.rng.IntN(10) {
	case 0:
		r.Err = errModel
	case 1:
		r.Offsets[modelTopic][p] = core.Offset{Offset: modelEnd, Err: errModel}
	}
	g.inFlight = append(g.inFlight, r)
}

func (g *modelGroup) reading(now time.Time) core.Reading {
	r := g.job.Begin(now)
	for p, offset := range g.commits {
		r.Offsets[modelTopic][p].Offset = offset
	}
	return r
}

func (m *model) finish(g *modelGroup, r core.Reading) {
	g.job.Finish(r, m.now)
	g.answered = append(g.answered, r)
}

func (m *model) arrive(g *modelGroup, p int32) {
	w := &core.Waiter{Query: core.Query{Partition: p, Offset: m.rng.Int64N(modelEnd), Since: m.now}, Bell: core.NewBell()}
	if m.rng.IntN(4) == 0 {
		w.NotBefore = m.now
		g.route.Demand(p, m.now)
	}
	w.Bell.Ring()
	m.waiters = append(m.waiters, modelWaiter{w, g})
}

// audit answers every audit that the board wants now or soon.
func (m *model) audit(end int64) {
	for m.board.Audit.Due(m.now) != core.Never {
		claims, ends := m.board.Audit.Begin(m.tick()), map[core.Place]core.Offset{}
		for _, claim := range claims {
			ends[claim.Place] = core.Offset{Offset: end}
		}
		m.board.Audit.Finish(claims, 0, ends, m.tick())
	}
}

// wake does what a waiting goroutine does: it looks again only if its bell has rung.
func (m *model) wake(audited bool) {
	m.waiters = slices.DeleteFunc(m.waiters, func(w modelWaiter) bool {
		may := w.group.passes(w.Query, m.now)
		if len(w.Bell) == 0 {
			require.False(m, may && audited, "a message that may pass was not woken: %+v", w.Query)
			return false
		}
		<-w.Bell
		v := w.group.route.Judge(w.Query, m.now)
		if v.State == core.Clear {
			require.True(m, may, "released early: %+v on %+v", w.Query, v)
			w.group.route.Unpark(w.Waiter)
			m.released++
			return true
		}
		require.False(m, may && audited, "held for no reason: %+v on %+v", w.Query, v)
		w.group.route.Park(w.Waiter, v.State, m.now)
		m.refused++
		return false
	})
}

func TestBoardAgreesWithNaiveModel(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			for range 600 {
				m.step()
				audited := m.rng.IntN(2) == 0
				if audited {
					m.audit(modelEnd)
				}
				m.wake(audited)
			}

			for _, g := range m.groups {
				g.commits = [...]int64{modelEnd, modelEnd, modelEnd}
				m.finish(g, g.reading(m.tick()))
			}
			m.audit(modelEnd)
			m.wake(true)
			require.Empty(t, m.waiters, "all is committed")
			require.Positive(t, m.released)
			require.Positive(t, m.refused)
			for _, g := range m.groups {
				require.Greater(t, g.job.Due(m.now).Sub(m.now), 500*time.Millisecond, "nothing waits, so the group is read at the idle rate")
			}
		})
	}
}
