package watermark_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

func ExampleParseDependencies() {
	dependencies, err := watermark.ParseDependencies(`
		payments:aggregates,
		payments : extractor THEN edges : "graph, v2"`)
	fmt.Println(watermark.FormatDependencies(dependencies...), err)

	_, err = watermark.ParseDependencies("payments:graph, aggregates")
	fmt.Println(err)
	// Output:
	// payments:aggregates, payments:extractor then edges:"graph, v2" <nil>
	// invalid dependencies: line 1, column 27: expected a colon and a group after topic "aggregates", found the end of the text
}

var cleanTexts = map[string][]watermark.Dependency{
	"payments:graph, payments:aggregates": {{Topic: "payments", Group: "graph"}, {Topic: "payments", Group: "aggregates"}},
	"payments:extractor then edges:graph": {{Topic: "payments", Group: "extractor", Then: []watermark.Stage{{Topic: "edges", Group: "graph"}}}},
	"enriched from payments:graph":        {{Topic: "enriched", Origin: "payments", Group: "graph"}},
	"enriched from payments:extractor then edges:graph": {
		{Topic: "enriched", Origin: "payments", Group: "extractor", Then: []watermark.Stage{{Topic: "edges", Group: "graph"}}},
	},
	"from from then:then then from:from": {{Topic: "from", Origin: "then", Group: "then", Then: []watermark.Stage{{Topic: "from", Group: "from"}}}},
	`payments:"graph, v2"`:               {{Topic: "payments", Group: "graph, v2"}},
	`payments:"$Default"`:                {{Topic: "payments", Group: "$Default"}},
	`payments:"a\x1b[2J\n"`:              {{Topic: "payments", Group: "a\x1b[2J\n"}},
	"payments:team:graph/größe":          {{Topic: "payments", Group: "team:graph/größe"}},
}

func TestTextHasEveryKindOfDependency(t *testing.T) {
	for text, want := range cleanTexts {
		got, err := watermark.ParseDependencies(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
		assert.Equal(t, text, watermark.FormatDependencies(want...))
	}
}

func TestTextAsPeopleTypeIt(t *testing.T) {
	const clean = `a:"$x", b from c:y then d:z`
	for _, typed := range []string{
		"a:$x,b from c:y then d:z",
		"\ufeffa:$x\r\nb from c:y then d:z\r\n",
		"a:$x\rb from c:y then d:z\r",
		"\n\n  a : \"$x\" ,\n\n\tb\tFROM\tc:\ty  THEN d :z,\n",
		",a:`$x`,, ,b\u00a0From c:\"y\" Then d:z\u00a0",
	} {
		got, err := watermark.ParseDependencies(typed)
		require.NoError(t, err, "%q", typed)
		assert.Equal(t, clean, watermark.FormatDependencies(got...), "%q", typed)
	}
}

var mistakenTexts = map[string][2]string{ // What the error begins and ends with.
	"":                          {"the text has none", "payments:graph"},
	" ,\r\n\t,":                 {"the text has none", "payments:graph"},
	"graph":                     {"line 1, column 6: expected a colon", "the end of the text"},
	"a:x\r\n\r\nb:\r\nc:y":      {"line 3, column 3: expected a group", "the end of the line"},
	"a:x\rb:,":                  {"line 2, column 3: expected a group", "a comma"},
	":x":                        {"line 1, column 1: expected a topic", `":x"`},
	"a:größe b:y":               {"line 1, column 9: expected a comma", `"b:y"`},
	"a:x; b:y":                  {"line 1, column 6: expected a comma", `"b:y"`},
	"a:x > y@b":                 {"line 1, column 5: expected a comma", `">"`},
	"a:x then":                  {"line 1, column 9: expected a topic", "the end of the text"},
	"a:x\nthen b:y":             {"line 2, column 6: expected a colon", `"b:y"`},
	"a:x then b from c:y":       {"line 1, column 12: expected a colon", `"from"`},
	"a from :x":                 {"line 1, column 8: expected a topic", `":x"`},
	"a=x":                       {"line 1, column 1: expected a topic", `"a=x"`},
	"..:x":                      {"line 1, column 1: expected a topic", `"..:x"`},
	`"a:x"`:                     {"line 1, column 1: expected a topic", `"\"a:x\""`},
	`a:"x`:                      {"line 1, column 3: expected a Go string", `"\"x"`},
	`a:"x\q"`:                   {"line 1, column 3: expected a Go string", `"\"x\\q\""`},
	"a:\"x\xff\"":               {"line 1, column 3: expected a Go string", `"\"x\xff\""`},
	`a:""`:                      {"line 1, column 3: expected a group between", `"\"\""`},
	`a:"x"y`:                    {"line 1, column 6: expected a comma", `"y"`},
	`a:x"`:                      {"line 1, column 3: expected a group with no quote", `"x\""`},
	"a:'x'":                     {"line 1, column 3: expected a group with no quote", `"'x'"`},
	"a:“x”":                     {"line 1, column 3: expected a group with no quote", `"“x”"`},
	"a:x\u200b":                 {"line 1, column 3: expected a group with no quote", `"x\u200b"`},
	"a:x\x1b[2J":                {"line 1, column 3: expected a group with no quote", `"x\x1b[2J"`},
	"b from a:x then a:x":       {"line 1, column 17: expected a stage", `"a:x"`},
	strings.Repeat("a", 250):    {"line 1, column 1: expected a topic", `found "` + strings.Repeat("a", 40) + `"`},
	"a:x, b:y then c:z then  ,": {"line 1, column 25: expected a topic", "a comma"},
}

func TestAMistakeInTextHasItsPlace(t *testing.T) {
	for text, want := range mistakenTexts {
		got, err := watermark.ParseDependencies(text)
		require.Error(t, err, "%q", text)
		assert.Nil(t, got)
		assert.True(t, strings.HasPrefix(err.Error(), "invalid dependencies: "+want[0]) && strings.HasSuffix(err.Error(), want[1]), "%q: %v", text, err)
	}
}

func TestAnIllegalTopicIsNotReadBackAsAnother(t *testing.T) {
	for _, d := range []watermark.Dependency{
		{Topic: "a:x, b", Group: "y"},
		{Topic: "a", Origin: "b:x then c", Group: "y"},
		{Topic: "a", Group: "x", Then: []watermark.Stage{{Topic: " b", Group: "y"}}},
		{Topic: "a"},
	} {
		_, err := watermark.ParseDependencies(watermark.FormatDependencies(d))
		assert.Error(t, err, "%#v", d)
	}
}

// longTexts returns the shapes of text that could take more than linear time, each of exactly size bytes.
func longTexts(size int) map[string]string {
	var chain strings.Builder
	chain.WriteString("a:x")
	for i := 0; chain.Len() < size-20; i++ {
		chain.WriteString(" then a:" + strconv.Itoa(i))
	}
	texts := map[string]string{
		"entries": strings.Repeat("a:x,", size/4),
		"quoted":  strings.Repeat(`a:"x",`, size/6),
		"stages":  chain.String(),
		"group":   "a:" + strings.Repeat("x", size-2),
		"blanks":  "a:x",
	}
	for name, text := range texts {
		texts[name] = text + strings.Repeat(" ", size-len(text))
	}
	return texts
}

func TestTextUpToOneMiB(t *testing.T) {
	for name, text := range longTexts(1 << 20) {
		_, err := watermark.ParseDependencies(text)
		require.NoError(t, err, name)
		_, err = watermark.ParseDependencies(text + " ")
		require.ErrorContains(t, err, "the limit is 1 MiB", name)
	}
}

// The time is linear if the bytes a second are about the same at both sizes.
func BenchmarkParseDependencies(b *testing.B) {
	for _, size := range []int{1 << 16, 1 << 20} {
		for name, text := range longTexts(size) {
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					if _, err := watermark.ParseDependencies(text); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func randomDependency(random *rand.Rand) watermark.Dependency {
	name := func(pieces ...string) string {
		var name string
		for range 1 + random.IntN(3) {
			name += pieces[random.IntN(len(pieces))]
		}
		return name
	}
	topic := func() string { return name("a", "Z9", "then", "FROM", "from", "-", "_", "x.y") }
	group := func() string {
		return name("g", "then", " then ", "from", ":", ",", " ", "\t", "\r\n", `"`, "'", "`", `\`, "é", "図", "$", "\ufeff", "\ufffd",
			string([]byte{byte(random.IntN(256))}), string(rune(random.IntN(0x11000))))
	}
	d := watermark.Dependency{Topic: topic(), Group: group()}
	if random.IntN(2) == 0 {
		d.Origin = topic()
	}
	for i := range random.IntN(4) {
		d.Then = append(d.Then, watermark.Stage{Topic: topic() + strconv.Itoa(i), Group: group()})
	}
	return d
}

func TestParseUndoesFormat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		want := make([]watermark.Dependency, 1+random.IntN(3))
		for i := range want {
			want[i] = randomDependency(random)
		}
		requireReadBack(t, want)
	}
}

func requireReadBack(t *testing.T, want []watermark.Dependency) {
	text := watermark.FormatDependencies(want...)
	got, err := watermark.ParseDependencies(text)
	require.NoError(t, err, text)
	require.Equal(t, want, got, text)
	require.False(t, strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }), "%q", text)
}

// The input is tried as text, and as a group's name.
func FuzzParseDependencies(f *testing.F) {
	for text := range cleanTexts {
		f.Add(text)
	}
	for text := range mistakenTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if input == "" || len(input) > 1<<16 {
			return // Escapes could take a longer one over the limit.
		}
		requireReadBack(t, []watermark.Dependency{{Topic: "a", Group: input, Then: []watermark.Stage{{Topic: "b", Group: input}}}})

		dependencies, err := watermark.ParseDependencies(input)
		if err != nil {
			require.Regexp(t, `^invalid dependencies: (line \d+, column \d+: expected .+, found .+|the text has none.*)$`, err.Error())
			return
		}
		requireReadBack(t, dependencies)
	})
}
