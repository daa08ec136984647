package commit

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLimitHoldsInEverySecondAndIsNearlyReached(t *testing.T) {
	for _, perSecond := range []int{1, 4, 19, 20, 200, 2000} {
		random := rand.New(rand.NewPCG(1, 1))
		l := newLimit(perSecond)
		now := time.Unix(1e9, 0)
		var sent []time.Time
		for range 20 * perSecond {
			sent = append(sent, now)
			if next := l.take(now); next.After(now) {
				now = next
			}
			if random.IntN(3*perSecond) == 0 {
				now = now.Add(time.Second) // A pause lets a burst build up.
			}
		}
		shortest := time.Hour
		for i, at := range sent[perSecond:] {
			shortest = min(shortest, at.Sub(sent[i]))
		}
		require.GreaterOrEqual(t, shortest, time.Second, "%d a second", perSecond)
		assert.Less(t, shortest, 1060*time.Millisecond, "%d a second", perSecond)
	}
}

func TestAnAckJustAfterAnotherWaitsForNoTurn(t *testing.T) {
	l := newLimit(200)
	now := time.Unix(1e9, 0)
	for range 5 {
		assert.False(t, l.take(now).After(now))
	}
}
