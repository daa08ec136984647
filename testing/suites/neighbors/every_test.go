package neighbors_test

import (
	"context"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/sony/gobreaker"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
)

// neighbor makes one of Watermill's middlewares, anew for each instance.
type neighbor func(*service) message.HandlerMiddleware

func always(m message.HandlerMiddleware) neighbor {
	return func(*service) message.HandlerMiddleware { return m }
}

var neighbors = map[string]neighbor{
	"CircuitBreaker": func(*service) message.HandlerMiddleware {
		return middleware.NewCircuitBreaker(gobreaker.Settings{Timeout: 10 * time.Second}).Middleware
	},
	"CorrelationID": always(middleware.CorrelationID),
	"Deduplicator":  func(*service) message.HandlerMiddleware { return deduplicator(20 * time.Second) },
	"DelayOnError":  always((&middleware.DelayOnError{InitialInterval: time.Second, MaxInterval: time.Minute, Multiplier: 2}).Middleware),
	"Duplicator":    always(middleware.Duplicator),
	"IgnoreErrors": func(s *service) message.HandlerMiddleware {
		gated := fmt.Errorf("%w: group %q: %w", headgate.ErrUnavailable, s.graph, errRefused)
		ungated := headgate.Unavailable(context.Background(), s.graph, errRefused)
		return middleware.NewIgnoreErrors([]error{gated, ungated}).Middleware
	},
	"InstantAck":            always(middleware.InstantAck),
	"PoisonQueue":           (*service).poisonQueue,
	"PoisonQueueWithFilter": (*service).filteredPoisonQueue,
	"RandomFail":            always(middleware.RandomFail(0.3)),
	"RandomPanic":           always(middleware.RandomPanic(0.3)),
	"Recoverer":             always(middleware.Recoverer),
	"Retry":                 always(retry(3, 100*time.Millisecond)),
	"Throttle":              func(*service) message.HandlerMiddleware { return middleware.NewThrottle(10, time.Second).Middleware },
	"Timeout":               always(middleware.Timeout(500 * time.Millisecond)),
}

// swallowing has those that ack a message whose handler has failed. They lose it inside the gate, as with no gate.
var swallowing = []string{"Deduplicator", "IgnoreErrors", "InstantAck", "PoisonQueue"}

// losses is what a service lost in each incident, in order.
type losses struct {
	unhandled   []int
	deadLetters int64
}

// goThroughIncidents takes a service through a long hold, a dead API, a waiver, a rebalance and a shutdown.
// It fails if a message is early, or the service is stuck.
func goThroughIncidents(t *testing.T, newSetup func(*service) setup) (lost losses) {
	s := newService(t, 2)
	s.work = func(ctx context.Context) error {
		time.Sleep(300 * time.Millisecond)
		return nil
	}
	s.graphCommits(0)
	first := s.start(newSetup(s))
	gated := first.gate != nil
	incident := func(trouble func()) {
		from := s.end
		s.produce(3)
		trouble()
		s.graphCommits(s.end)
		s.settle()
		time.Sleep(time.Second) // After an InstantAck, handlers may still run.
		lost.unhandled = append(lost.unhandled, s.unhandled(from))
	}
	awaitHolds := func(in *instance, partitions int) {
		if gated {
			s.within(5*time.Second, "the partitions are held", func() bool { return in.held() == partitions })
		}
	}

	incident(func() { time.Sleep(6 * time.Second) })

	s.apiDown.Store(true)
	incident(func() {
		s.graphCommits(s.end)
		time.Sleep(6 * time.Second)
		s.apiDown.Store(false)
	})

	s.apiDown.Store(true)
	incident(func() {
		s.graphCommits(s.end)
		time.Sleep(3 * time.Second)
		if gated {
			require.NoError(t, first.gate.Waive(s.graph))
			s.settle()
			require.NoError(t, first.gate.Enforce(s.graph))
		}
		s.apiDown.Store(false)
	})

	var second *instance
	incident(func() {
		awaitHolds(first, 2)
		second = s.start(newSetup(s))
		awaitHolds(second, 1)
	})

	incident(func() {
		awaitHolds(first, 1)
		awaitHolds(second, 1)
		first.stop()
		second.stop()
		s.start(newSetup(s))
	})

	if _, early := s.counts(); gated {
		assert.Zero(t, early, "early")
	}
	lost.deadLetters = s.deadLetters.Load()
	return lost
}

func TestEveryMiddlewareOfWatermills(t *testing.T) {
	t.Parallel()
	nothing := losses{unhandled: make([]int, 5)}
	for name, newNeighbor := range neighbors {
		inside := func(form rig.Form) func(*service) setup {
			return func(s *service) setup { return setup{form: form, inside: chain(newNeighbor(s))} }
		}
		t.Run(name+" outside", func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				assert.Equal(t, nothing, goThroughIncidents(t, func(s *service) setup { return setup{outside: chain(newNeighbor(s))} }))
			})
		})
		t.Run(name+" inside", func(t *testing.T) {
			if testing.Short() {
				t.Skip("the short form has only the order that the README shows")
			}
			rig.Bubble(t, func(t *testing.T) {
				with := goThroughIncidents(t, inside(rig.AsMiddleware))
				if !slices.Contains(swallowing, name) {
					assert.Equal(t, nothing, with)
					return
				}
				without := goThroughIncidents(t, inside(noGate))
				assert.NotEqual(t, nothing, with, "the manual says that it loses messages")
				assert.LessOrEqual(t, with.deadLetters, without.deadLetters)
				for i := range with.unhandled {
					assert.LessOrEqual(t, with.unhandled[i], without.unhandled[i], "incident %d", i)
				}
			})
		})
	}
}

func TestThatTestAndTheManualKnowEveryMiddleware(t *testing.T) {
	t.Parallel()
	pkg, err := build.Import("github.com/ThreeDotsLabs/watermill/message/router/middleware", ".", 0)
	require.NoError(t, err)
	var found []string
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, 0)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && ast.IsExported(middlewareName(f)) {
				found = append(found, middlewareName(f))
			}
		}
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(neighbors)), found)

	manual, err := os.ReadFile("../../../docs/middleware.md")
	require.NoError(t, err)
	for _, name := range found {
		assert.Contains(t, string(manual), "`"+name+"`")
	}
}

// middlewareName returns the name of the middleware that a function is or makes, or "" for any other function.
func middlewareName(f *ast.FuncDecl) string {
	if f.Type.Results == nil || !strings.Contains(types.ExprString(f.Type.Results.List[0].Type), "message.Handler") {
		return ""
	}
	if f.Recv == nil {
		return f.Name.Name
	}
	return strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*")
}
