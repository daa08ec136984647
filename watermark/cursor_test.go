package watermark_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestPassIsTrueOnlyOfANewOffsetThatIsKnownToBeCommitted(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFollowed(t, watermark.WatchConfig{})
		f.commit(f.Stage, 0, 90)
		cursor, passes := f.cursor(f.watch, f.Topic, 0), 0
		require.False(t, cursor.Pass(0), "the first message needs a fresh reading")
		for offset := range int64(90) {
			if cursor.Pass(offset) {
				passes++
			} else {
				_, err := f.handle(t.Context(), cursor, offset, offset+1, 0)
				require.NoError(t, err)
			}
			require.False(t, cursor.Pass(offset), "so does a resend")
			require.False(t, cursor.Pass(90))
		}
		assert.Positive(t, passes)
	})
}
