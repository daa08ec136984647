// Package docs_test checks what holds for every page: its links, and the code that it quotes.
package docs_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("..")

	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	heading   = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInSlug = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
	// link matches [text](target), [label]: target, and HTML's href and src.
	link = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +|(?:href|src)=")([^\s)"]+)`)
	// mention matches a page that is named outside Markdown, as in an alert rule, the status page or a comment.
	mention = regexp.MustCompile(`[\w./:-]+\.md\b(?:#[\w-]+)?`)
)

// published is how an address on the web begins that leads into this repository.
const published = "https://github.com/headgate/headgate/blob/main/"

func TestEveryLinkResolves(t *testing.T) {
	broken, checked := brokenLinks(t, repository)
	assert.Empty(t, broken)
	assert.Subset(t, checked, []string{"README.md", "docs/alerts.yml", "middleware/internal/statuspage/page.html"})
}

func TestEachKindOfBrokenLinkIsFound(t *testing.T) {
	broken, _ := brokenLinks(t, fstest.MapFS{
		"docs/a.md": {Data: []byte("# It's `up_to` [you](b.md)\n## Twice\n## Twice\n```sh\n# Comment\nf[x](y)\n```\n" +
			"`f[x](y)` [ok](#its-up_to-you) [ok](#twice-1) [ok](../docs) [ok](https://example.com/x.md)\n" +
			"[no](#comment) [no](b.md#twice) [no](A.md) ![no](a.svg)\n[no]: ../../a.md\n")},
		"docs/b.md":       {},
		"docs/alerts.yml": {Data: []byte("# See a.md#twice.\nrunbook_url: " + published + "docs/a.md#gone\n")},
		"page/page.html":  {Data: []byte("<p>See docs/a.md, and docs/gone.md.</p>")},
	})
	assert.Equal(t, []string{
		"docs/a.md: #comment", "docs/a.md: b.md#twice", "docs/a.md: A.md", "docs/a.md: a.svg", "docs/a.md: ../../a.md",
		"docs/alerts.yml: " + published + "docs/a.md#gone", "page/page.html: docs/gone.md",
	}, broken)
}

// brokenLinks also returns the files in which it found a link to check.
func brokenLinks(t *testing.T, root fs.FS) (broken, checked []string) {
	for _, file := range files(t, root, ".md", ".yml", ".html", ".go") {
		if file == "docs/links_test.go" {
			continue
		}
		text, from := read(t, root, file), []string{path.Dir(file)}
		var targets []string
		if path.Ext(file) == ".md" {
			for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), ""), -1) {
				targets = append(targets, match[1])
			}
		} else {
			targets, from = mention.FindAllString(text, -1), append(from, ".")
		}
		for _, target := range targets {
			if !resolves(t, root, file, from, target) {
				broken = append(broken, file+": "+target)
			}
		}
		if len(targets) > 0 {
			checked = append(checked, file)
		}
	}
	return broken, checked
}

// resolves reports whether a file's link leads somewhere from one of the folders. Links to other sites aren't followed.
func resolves(t *testing.T, root fs.FS, file string, from []string, target string) bool {
	if inside, ok := strings.CutPrefix(target, published); ok {
		target, from = inside, []string{"."}
	}
	address, err := url.Parse(target)
	if err != nil || address.IsAbs() {
		return err == nil
	}
	return slices.ContainsFunc(from, func(folder string) bool {
		to := file
		if address.Path != "" {
			to = path.Join(folder, address.Path)
		}
		if _, err := fs.Stat(root, to); err != nil {
			return false
		}
		return address.Fragment == "" || slices.Contains(anchors(read(t, root, to)), address.Fragment)
	})
}

// anchors returns those that GitHub gives to a page's headings.
func anchors(page string) (slugs []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		seen[slug]++
		if seen[slug] > 1 {
			slug = fmt.Sprintf("%s-%d", slug, seen[slug]-1)
		}
		slugs = append(slugs, slug)
	}
	return slugs
}

func files(t *testing.T, root fs.FS, extensions ...string) (found []string) {
	require.NoError(t, fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		if file == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if slices.Contains(extensions, path.Ext(file)) {
			found = append(found, file)
		}
		return err
	}))
	return found
}

func read(t *testing.T, root fs.FS, file string) string {
	t.Helper()
	text, err := fs.ReadFile(root, file)
	require.NoError(t, err)
	return string(text)
}
