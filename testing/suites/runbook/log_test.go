package runbook_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// loggedError matches the text of an error that goes to a logger, directly or through a helper.
var loggedError = regexp.MustCompile(`(?:\.Error\(|logError\(|errorLine\([\w.]+, )"([^"]+)"`)

// An operator who meets an error searches the runbook for its text.
func TestTheRunbookListsEveryErrorThatAGateLogs(t *testing.T) {
	runbook := read(t, "../../../docs/runbook.md")
	for _, dir := range []string{"watermark", "middleware"} {
		var source strings.Builder
		require.NoError(t, filepath.WalkDir("../../../"+dir, func(file string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go") {
				source.WriteString(read(t, file))
			}
			return err
		}))
		lines := loggedError.FindAllStringSubmatch(source.String(), -1)
		require.NotEmpty(t, lines, dir)
		for _, line := range lines {
			text := line[1]
			if strings.HasSuffix(text, ": ") {
				text += "…" // A prefix of other lines.
			}
			assert.True(t, strings.Contains(runbook, "\n| `"+text+"` |"), "no row for %q", text)
		}
	}
}
