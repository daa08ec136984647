package commitmeta

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVersion1IsReadAndWrittenAsItWasStored(t *testing.T) {
	want := []Metadata{
		{Start: Start{Began, 0}},
		{Start: Start{Began, 200}},
		{Start: Start{Resumed, 60}},
		{Ranges: []Range{{10, 200, Skipped, "graph"}}},
		{Start: Start{Began, 5}, Ranges: []Range{{5, 205, Unproven, "aggregates"}, {10, 60, Skipped, "graph"}, {90, 91, Skipped, "graph"}}},
		{Ranges: []Range{{0, math.MaxInt64, Skipped, ""}}},
		{Ranges: []Range{{3, 5, Unproven, "fraud team/gräph:v=2%"}}},
		{Start: Start{Began, 200}, Partitions: 12},
		{Start: Start{Continued, 3}},
		{Start: Start{Began, 0}, Originals: []Original{{"payments", 3, Range{10, 200, Skipped, "graph"}}, {"refunds", 0, Range{0, 5, Unproven, "rules"}}}},
	}
	stored, err := os.ReadFile("testdata/v1.txt")
	require.NoError(t, err)
	lines := strings.FieldsFunc(string(stored), func(r rune) bool { return r == '\n' || r == '\r' })
	require.Len(t, lines, len(want))
	for i, line := range lines {
		got, ours := Parse(line)
		assert.True(t, ours, line)
		assert.Equal(t, want[i], got)
		assert.Equal(t, line, want[i].String())
	}
}

func TestOtherTextStatesNothing(t *testing.T) {
	for _, text := range []string{
		"", "AgAAAZQ=", `{"began":3}`, "began=3", "headgate/2 began=3", "headgate/10 began=3",
		"headgate/1 began", "headgate/1 partitions=-1", "headgate/1 began=-1", "headgate/1 began=9223372036854775808", "headgate/1 began=1 resumed=2",
		"headgate/1 began=1 skipped=5", "headgate/1 skipped=5-4", "headgate/1 skipped=1-2:%zz", "headgate/1 skipped=0-9223372036854775807",
		"headgate/1 original=a/0/1-2", "headgate/1 original=/0/skipped=1-2", "headgate/1 original=a/-1/skipped=1-2", "headgate/1 original=a/0/stale=1-2",
	} {
		got, ours := Parse(text)
		assert.False(t, ours, text)
		assert.Zero(t, got, text)
	}
}

func TestAnUnknownFieldIsPassedOver(t *testing.T) {
	got, ours := Parse("headgate/1 later=x began=7")
	assert.True(t, ours)
	assert.Equal(t, Metadata{Start: Start{Began, 7}}, got)
}

func TestNothingToStateIsNoText(t *testing.T) {
	assert.Empty(t, Metadata{}.String())
	assert.Empty(t, Metadata{Ranges: []Range{{5, 5, Skipped, "graph"}}}.String())
}

func TestRangesThatTouchAreJoined(t *testing.T) {
	ranges := []Range{{5, 9, Skipped, "a"}, {0, 5, Skipped, "a"}, {6, 7, Skipped, "a"}, {9, 12, Unproven, "a"}}
	assert.Equal(t, "headgate/1 skipped=0-8:a unproven=9-11:a", Metadata{Ranges: ranges}.String())
}

func TestTheWidestGapIsTheLastToBeMarked(t *testing.T) {
	ranges := []Range{{0, 1, Skipped, "graph"}}
	for i := range int64(200) {
		ranges = append(ranges, Range{1000 + 2*i, 1001 + 2*i, Skipped, "graph"})
	}
	got, _ := Parse(Metadata{Ranges: ranges}.String())
	assert.Equal(t, ranges[0], got.Ranges[0])
}

func TestRangesThatDoNotFitLoseNoMark(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		padding := strings.Repeat("é", random.IntN(1+random.IntN(300)))
		dependencies := 1 + random.IntN(10)
		metadata := Metadata{Start: Start{Resumed, math.MaxInt64}}
		for range random.IntN(80) {
			first := random.Int64N(1 << 50)
			reason := []Reason{Skipped, Unproven}[random.IntN(2)]
			metadata.Ranges = append(metadata.Ranges, Range{first, first + 1 + random.Int64N(1<<40), reason, fmt.Sprint(padding, random.IntN(dependencies))})
		}
		given := slices.Clone(metadata.Ranges)

		text := metadata.String()
		require.LessOrEqual(t, len(text), MaxBytes)
		require.Equal(t, given, metadata.Ranges, "the caller's ranges are left as they were")
		got, _ := Parse(text)
		require.Equal(t, metadata.Start, got.Start)
		for _, marked := range given {
			require.True(t, slices.ContainsFunc(got.Ranges, func(stored Range) bool {
				forDependency := stored.Dependency == marked.Dependency || stored.Dependency == ""
				return forDependency && stored.Reason == marked.Reason && stored.First <= marked.First && stored.End >= marked.End
			}), "%v is not in %s", marked, text)
		}
	}
}

func TestTheLastOriginalsAreLeftOutToFit(t *testing.T) {
	var metadata Metadata
	for p := range int32(100) {
		metadata.Originals = append(metadata.Originals, Original{"payments", p, Range{1_000_000, 2_000_000, Skipped, "graph"}})
	}
	text := metadata.String()
	assert.LessOrEqual(t, len(text), MaxBytes)
	got, _ := Parse(text)
	assert.Equal(t, metadata.Originals[:19], got.Originals)
}
