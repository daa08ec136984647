package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// load is what one group's commits cost its coordinator.
type load struct {
	commits float64 // A second.
	bytes   float64 // Added to __consumer_offsets, a second. NaN if the broker doesn't say.
	cpu     float64 // The whole broker's, of one core. NaN unless the benchmark started Apache Kafka.
}

func manyMembers(ctx context.Context, b *testbed) error {
	members := sized(b, 100, 1)
	rate := sized(b, 2000.0, 200)
	rows := [][]string{{"commits", "commits/s", "commits a message", "KiB/s added to __consumer_offsets", "broker's CPU, %"}}
	var loads []load
	for _, style := range []commitStyle{byDefault, promptly} {
		style.members = members
		style.period = sized(b, style.period, 100*ms)
		c, err := b.coordinatorLoad(ctx, style, rate)
		if err != nil {
			return fmt.Errorf("commits %s: %w", style.name, err)
		}
		loads = append(loads, c)
		rows = append(rows, []string{
			style.name, figure(c.commits), figure(c.commits / rate), figure(c.bytes / 1024), figure(100 * c.cpu),
		})
	}
	b.table(fmt.Sprintf("%d members with a partition each, at %.0f messages a second in all", members, rate), rows)
	b.note("prompt commits", "commits, × the default's", loads[1].commits/loads[0].commits)
	b.note("prompt commits", "bytes added to __consumer_offsets, × the default's", loads[1].bytes/loads[0].bytes)
	b.note("prompt commits", "broker's CPU, × the default's", loads[1].cpu/loads[0].cpu)
	return nil
}

func (b *testbed) coordinatorLoad(ctx context.Context, style commitStyle, rate float64) (c load, err error) {
	topic, remove, err := b.topic(ctx, style.members)
	if err != nil {
		return c, err
	}
	defer remove()
	d := &dependency{commitStyle: style, group: unique("dependency"), job: job{Brokers: b.brokers, Topic: topic, Partitions: style.members}}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return d.run(ctx) })
	parts.Go(func() error {
		defer stop()
		if err := b.awaitMembers(ctx, d.group, style.members); err != nil {
			return err
		}
		if _, err := b.flow(ctx, topic, style.members, rate, time.Now().Add(sized(b, 2*time.Second, 100*ms))); err != nil {
			return err
		}

		bytes := b.offsetsBytes(ctx)
		cpu := apacheCPU()
		measured := window{From: time.Now(), To: time.Now().Add(sized(b, 6*time.Second, 400*ms))}
		if _, err := b.flow(ctx, topic, style.members, rate, measured.To); err != nil {
			return err
		}
		measured.To = time.Now()
		c.cpu = (apacheCPU() - cpu) * measured.perSecond(1)
		c.bytes = (b.offsetsBytes(ctx) - bytes) * measured.perSecond(1)
		requests, _ := d.tap.seen()
		c.commits = measured.perSecond(measured.count(requests, kmsg.OffsetCommit))
		return nil
	})
	err = parts.Wait()
	return c, err
}

// awaitMembers returns once a group has all its members, and no rebalance.
func (b *testbed) awaitMembers(ctx context.Context, group string, members int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		described, err := b.admin.DescribeGroups(ctx, group)
		if g := described[group]; g.State == "Stable" && len(g.Members) == members {
			return nil
		}
		if !sleepUntil(ctx, time.Now().Add(100*ms)) {
			return errors.Join(fmt.Errorf("the group didn't settle with %d members within %s", members, patience), err)
		}
	}
}

// offsetsBytes returns the size of __consumer_offsets over all replicas, or NaN.
func (b *testbed) offsetsBytes(ctx context.Context) float64 {
	var bytes int64
	brokers, err := b.admin.DescribeAllLogDirs(ctx, nil)
	for _, dirs := range brokers {
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			if p.Topic == "__consumer_offsets" {
				bytes += p.Size
			}
		})
	}
	if err != nil || bytes == 0 {
		return math.NaN()
	}
	return float64(bytes)
}

// apacheCPU returns the CPU seconds of the JVM that this process started, or NaN.
func apacheCPU() float64 {
	processes, _ := procfs.AllProcs() // There are none but on Linux.
	for _, p := range processes {
		if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() && stat.Comm == "java" {
			return stat.CPUTime()
		}
	}
	return math.NaN()
}
