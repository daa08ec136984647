package headgate_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/middleware/headgate"
)

// jsonFields records the JSON fields of each struct that can be reached from t.
func jsonFields(t reflect.Type, into map[string][]string) {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t == reflect.TypeFor[time.Time]() || into[t.Name()] != nil {
		return
	}
	for field := range t.Fields() {
		into[t.Name()] = append(into[t.Name()], field.Tag.Get("json"))
		jsonFields(field.Type, into)
	}
}

// Users' scripts are written against these, and the check of the Go API doesn't
// see tags. Add to the lists, and never change a name.
func TestStatusKeepsEveryJSONField(t *testing.T) {
	t.Parallel()
	got := map[string][]string{}
	jsonFields(reflect.TypeFor[headgate.Status](), got)
	for object, fields := range map[string]string{
		"Status":            "name time cluster_id partitions totals groups own_holds,omitempty backlogs,omitempty waivers,omitempty waiver_topic,omitempty recheck,omitempty",
		"PartitionStatus":   "topic partition watermark held dependencies retention,omitempty",
		"HeldMessage":       "offset since consumer_group,omitempty handler,omitempty",
		"Standing":          "dependency state detail,omitempty holding held,omitzero waived overtaken watermark stage partition committed needed end reading_age_ns",
		"Dependency":        "topic group origin,omitempty then,omitempty",
		"Stage":             "topic group",
		"Totals":            "dependency holds held_for_ns hold_buckets early_waived early_stale",
		"Bucket":            "up_to_ns holds",
		"GroupTotals":       "group readings errors waived",
		"OwnHold":           "topic partition held state detail,omitempty",
		"Backlog":           "topic partition consumer_group,omitempty handler,omitempty releasable held",
		"Retention":         "unknown,omitempty period_ns left_ns size_limited",
		"Waiver":            "gate group author reason since until,omitzero",
		"WaiverTopicStatus": "topic problem,omitempty voided,omitempty voided_at,omitzero",
	} {
		assert.Subset(t, got[object], strings.Fields(fields), object)
	}
}
