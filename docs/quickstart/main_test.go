package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func Example() {
	main()
	// Output:
	// graph has stored payment 1
	// detector checks payment 1
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestTheREADMEHasThisProgram(t *testing.T) {
	assert.Contains(t, read(t, "../../README.md"), "```go\n"+read(t, "main.go")+"```\n", "paste main.go into the README")
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	pages, err := filepath.Glob("../*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	readme := read(t, "../../README.md")
	for _, page := range pages {
		assert.Regexp(t, `(?m)^\| \[.+\]\(docs/`+filepath.Base(page)+`\) \|`, readme)
	}
}
