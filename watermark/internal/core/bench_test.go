package core_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// BenchmarkCrowd gives the core's own time for one second in which a message waits on
// each partition, and each group commits once, at a time of its own.
func BenchmarkCrowd(b *testing.B) {
	for _, c := range []struct {
		groups, partitions int
		chained            bool
	}{{10, 10_000, false}, {200, 12, false}, {2, 1000, true}} {
		b.Run(fmt.Sprintf("%+v", c), func(b *testing.B) {
			r := newRig()
			r.topic.Partitions, r.targetPartitions, r.end.Offset = c.partitions, c.partitions, 1<<19
			var dependencies []core.DependencySpec
			for i := range c.groups {
				stage := reading.GroupTopic{Topic: rigTopic, Group: fmt.Sprint(i)}
				r.commits[stage.Group] = make([]int64, c.partitions)
				if c.chained && i > 0 {
					r.commits[stage.Group] = slices.Repeat([]int64{r.end.Offset}, c.partitions)
					dependencies[0].Stages = append(dependencies[0].Stages, stage)
				} else {
					dependencies = append(dependencies, core.DependencySpec{Topic: rigTopic, Stages: []reading.GroupTopic{stage}})
				}
			}
			g := r.gateOn(dependencies...)
			holds := make([]*core.Message, c.partitions)
			for offset := int64(0); b.Loop(); offset++ {
				for p := range holds {
					holds[p], _ = r.hold(g, int32(p), offset)
				}
				for i, d := range dependencies {
					r.commits[d.Stages[0].Group] = slices.Repeat([]int64{offset + 1}, c.partitions)
					r.run(time.Second / time.Duration(2*len(dependencies)) * time.Duration(1+i%2))
				}
				r.run(time.Second / 4)
				for _, h := range holds {
					if !r.release(h) {
						b.Fatalf("%+v is still held", h.Query)
					}
				}
				clear(r.woken)
			}
		})
	}
}
