package docs_test

import (
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	// With these imports, a change to the API discards a cached result.
	_ "github.com/headgate/headgate/middleware/headgateprom"
	_ "github.com/headgate/headgate/middleware/promptcommit"
	_ "github.com/headgate/headgate/testing/headgatetest"
)

const (
	surroundingsFile = "docs/testdata/surroundings.go"
	// releasedFile has the Go code of the last release's manual, so that no test needs the repository's history.
	releasedFile = "docs/testdata/released.txt"
)

var release = flag.Bool("release", false, "write today's code to "+releasedFile)

var (
	goBlock       = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	releasedBlock = regexp.MustCompile("(?ms)^(\\S+):(\\d+)\n```go\n(.*?)^```")
	// upgradeStep matches the old and the new lines of a diff in the changelog.
	upgradeStep = regexp.MustCompile(`(?m)((?:^ *-.*\n)+)((?:^ *\+.*\n)*)`)
	diffBlock   = regexp.MustCompile("(?ms)^ *```diff\n(.*?)^ *```")
	diffSign    = regexp.MustCompile(`(?m)^ *[-+]`)
	importLine  = regexp.MustCompile(`(?m)^import ".*"$`)
	importGroup = regexp.MustCompile(`(?s)import \(.*?\)`)
	// unused matches the complaints that any excerpt draws.
	unused = regexp.MustCompile(`declared and not used|imported (as \w+ )?and not used|is not used$`)
)

// pageNames has the names that mean something else on one page than in the surroundings.
var pageNames = map[string]string{"docs/derived-topics.md": "payments, retries, graph, graphRetries string"}

// block is Go code on a page of the manual.
type block struct {
	page string
	line string
	code string
}

func TestTheManualsCodeCompiles(t *testing.T) {
	blocks := todaysBlocks(t)
	require.NotEmpty(t, blocks)
	c := newCompiler(t)
	var all strings.Builder
	for _, b := range blocks {
		assert.Empty(t, c.check(b), "what a block takes for granted is declared in %s", surroundingsFile)
		fmt.Fprintf(&all, "%s:%s\n```go\n%s```\n", b.page, b.line, b.code)
	}
	if *release {
		require.NoError(t, os.WriteFile("../"+releasedFile, []byte(all.String()), 0o600))
	}
}

func TestTheLastReleasesCodeCompilesAfterTheChangelogsSteps(t *testing.T) {
	blocks := releasedBlock.FindAllStringSubmatch(read(t, repository, releasedFile), -1)
	require.NotEmpty(t, blocks)
	c := newCompiler(t)
	changelog := read(t, repository, "docs/changelog.md")
	for _, b := range blocks {
		upgraded := block{page: b[1], line: b[2], code: upgrade(b[3], changelog)}
		assert.Empty(t, c.check(upgraded), "this breaks a released program: undo it, or give the step as a diff in docs/changelog.md")
	}
}

func TestBrokenCodeIsFoundAndAStepMendsIt(t *testing.T) {
	c := newCompiler(t)
	for code, want := range map[string]string{
		"headgate.Config{Gruops: nil}\n":                 "page:7: unknown field Gruops",
		"\nx, err := headgate.New(headgate.Config{})\n":  "page:8: not enough arguments",
		"func TestIt(t *testing.T) { cluster.Gone() }\n": "cluster.Gone undefined",
		"unheardOf.Close()\n":                            "undefined: unheardOf",
		"import \"example.com/gone\"\n":                  "could not import",
		"package main\nfunc main() { var unused int }\n": "declared and not used",
		"if {\n": "missing condition",
	} {
		assert.Contains(t, strings.Join(c.check(block{"page", "7", code}), "\n"), want)
	}

	mended := upgrade("headgate.Config{\n\tGruops: nil,\n}\n", "- A list.\n```diff\n- Gruops: nil,\n+ Groups: nil,\n```\n")
	assert.Empty(t, c.check(block{"page", "7", mended}))
}

// todaysBlocks returns the Go code on every page but the changelog, which may show what is gone.
func todaysBlocks(t *testing.T) (blocks []block) {
	for _, page := range files(t, repository, ".md") {
		inManual := page == "README.md" || strings.HasPrefix(page, "docs/")
		if !inManual || page == "docs/changelog.md" {
			continue
		}
		text := read(t, repository, page)
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			line := 1 + strings.Count(text[:at[2]], "\n")
			blocks = append(blocks, block{page, fmt.Sprint(line), text[at[2]:at[3]]})
		}
	}
	return blocks
}

// upgrade replaces the old lines of each diff in the changelog with its new ones, however they are spaced.
func upgrade(code, changelog string) string {
	for _, diff := range diffBlock.FindAllStringSubmatch(changelog, -1) {
		for _, step := range upgradeStep.FindAllStringSubmatch(diff[1], -1) {
			words := strings.Fields(regexp.QuoteMeta(diffSign.ReplaceAllString(step[1], "")))
			old := regexp.MustCompile(strings.Join(words, `\s+`))
			code = old.ReplaceAllLiteralString(code, diffSign.ReplaceAllString(step[2], ""))
		}
	}
	return code
}

// compiler checks the types of a block, against the packages as the go command has built them.
type compiler struct {
	files        *token.FileSet
	importer     types.Importer
	surroundings *ast.File
	imports      string // This is the import declaration of the surroundings.
}

func newCompiler(t *testing.T) *compiler {
	source := read(t, repository, surroundingsFile)
	c := &compiler{files: token.NewFileSet(), imports: importGroup.FindString(source)}
	var err error
	c.surroundings, err = parser.ParseFile(c.files, surroundingsFile, source, 0)
	require.NoError(t, err)

	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	for _, spec := range c.surroundings.Imports {
		list.Args = append(list.Args, strings.Trim(spec.Path.Value, `"`))
	}
	list.Stderr = t.Output()
	listed, err := list.Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	return c
}

// check returns the errors in a block. That may be a whole program, functions, or statements.
func (c *compiler) check(b block) (problems []string) {
	whole := regexp.MustCompile(`(?m)^package `).MatchString(b.code)
	source := fmt.Sprintf("//line %s:%s\n%s", b.page, b.line, b.code)
	var files []*ast.File
	if !whole {
		source = c.surround(b.page, source)
		files = append(files, c.surroundings)
	}
	file, err := parser.ParseFile(c.files, "", source, 0)
	if err != nil {
		return []string{err.Error()}
	}
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if whole || !unused.MatchString(err.Error()) {
			problems = append(problems, err.Error())
		}
	}}
	_, _ = config.Check("manual", c.files, append(files, file), nil)
	return problems
}

// surround makes an excerpt a file in the package of the surroundings.
func (c *compiler) surround(page, excerpt string) string {
	header := "package manual\n" + c.imports + "\n"
	for _, line := range importLine.FindAllString(excerpt, -1) {
		header += strings.Replace(line, "import", "import _", 1) + "\n"
	}
	excerpt = importLine.ReplaceAllString(excerpt, "")
	if strings.Contains(excerpt, "\nfunc ") {
		return header + excerpt
	}
	return fmt.Sprintf("%sfunc _(%s) error {\n{\n%s\n}\nreturn nil\n}\n", header, pageNames[page], excerpt)
}
