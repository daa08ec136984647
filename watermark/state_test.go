package watermark_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

func TestTheTableHasEveryStateAndExplainsAllButClear(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("state.go")
	require.NoError(t, err)
	assert.Len(t, watermark.States(), strings.Count(string(source), " = State("))
	for _, state := range watermark.States() {
		assert.Equal(t, state == watermark.StateClear, state.Meaning() == "", state)
	}
}
