package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/middleware/internal/retry"
)

func TestPausesDoubleAndNothingButTheContextEndsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began, cause := time.Now(), backoff.Permanent(errors.New("no"))
		var at, lastingAt []int64
		assert.False(t, retry.Until(ctx, 2*time.Second, func() error { return cause }, func(err error, lasting bool) {
			assert.Same(t, cause, err)
			at = append(at, time.Since(began).Milliseconds())
			if lasting {
				lastingAt = append(lastingAt, time.Since(began).Milliseconds())
			}
		}))
		assert.Equal(t, []int64{0, 50, 150, 350, 750, 1550, 3150, 5150, 7150}, at[:9])
		assert.Equal(t, at[5:], lastingAt)
		assert.Equal(t, time.Hour, time.Since(began))
	})
}

func TestASuccessEndsTheAttempts(t *testing.T) {
	outcomes, failures := []error{errors.New("no"), nil}, 0
	assert.True(t, retry.Until(t.Context(), time.Millisecond, func() error { return outcomes[failures] }, func(error, bool) { failures++ }))
	assert.Equal(t, 1, failures)
}
