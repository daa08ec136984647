package waiver_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

func TestAWaiversLimitsAreExact(t *testing.T) {
	now := time.Unix(1e9, 0)
	inForce := func(since time.Time, length time.Duration, at time.Time) bool {
		var waivers waiver.Set
		err := waivers.Apply(reading.WaiverEntry{WaiverTerms: reading.WaiverTerms{Since: since, Until: since.Add(length)}}, now)
		return err == nil && len(waivers.InForce(at)) == 1
	}
	assert.True(t, inForce(now, 24*time.Hour, now))
	assert.False(t, inForce(now, 24*time.Hour+1, now))
	assert.True(t, inForce(now.Add(2*time.Minute), time.Hour, now))
	assert.False(t, inForce(now.Add(2*time.Minute+1), time.Hour, now))
	assert.True(t, inForce(now, time.Hour, now.Add(time.Hour-1)))
	assert.False(t, inForce(now, time.Hour, now.Add(time.Hour)))
}
