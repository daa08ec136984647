package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/apache"
)

const membersPerGroup = 2

var (
	// partitions is what each topic starts with. The payments and the edges gain one a third of the way through.
	partitions = map[string]int32{paymentsTopic: 6, edgesTopic: 4, refundsTopic: refundPartitions, postingsTopic: 1}

	errStuck    = errors.New("stuck")
	errFinished = errors.New("every message has been handled")
)

func startCluster(ctx context.Context) (*apache.Cluster, error) {
	return apache.Start(ctx, apache.Config{Brokers: 3, Properties: map[string]string{
		"auto.create.topics.enable":               "false",
		"broker.session.timeout.ms":               strconv.FormatInt(brokerTimeout.Milliseconds(), 10),
		"broker.heartbeat.interval.ms":            "500",
		"group.min.session.timeout.ms":            strconv.FormatInt(sessionTimeout.Milliseconds(), 10),
		"leader.imbalance.check.interval.seconds": "5", // A broker that is back soon leads again.

		// A dead member's transaction stops readers until it is found to have timed out.
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}})
}

// run sends the traffic through the cluster under faults, and feeds the journal
// to c. It returns when all is handled or it can't go on, with every member ended.
func run(ctx context.Context, o options, cluster *apache.Cluster, dir string, c *checker) error {
	journalPath := filepath.Join(dir, "journal")
	j, err := openJournal(journalPath)
	if err != nil {
		return err
	}
	apis, err := openAPIs(journalPath)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(clientOptions(cluster.Addrs())...)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if err := createTopics(ctx, admin); err != nil {
		return err
	}

	if err := setToOldest(ctx, admin); err != nil {
		return err
	}

	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	newMember := func(g group, i int) *member {
		s := spec{Group: g, Brokers: cluster.Addrs(), Journal: journalPath, Seed: o.seed, Plain: i == 0}
		return &member{name: fmt.Sprintf("%s-%d", g, i), spec: s, dir: dir, fail: end}
	}
	newMembers := func(groups []group) (members []*member) {
		for _, g := range groups {
			for i := range membersPerGroup {
				members = append(members, newMember(g, i))
			}
		}
		return members
	}
	upstream, gated := newMembers(dependencies), newMembers(gatedGroups(o.control))
	sound := gated[:len(gatedGroups(false))*membersPerGroup] // The controls come last.
	ofRefunds := map[group]*member{}
	for _, g := range append(refundGates(o.control), ledger, archive, books) {
		ofRefunds[g] = newMember(g, 0)
	}
	all := slices.Concat(upstream, gated, slices.Collect(maps.Values(ofRefunds)))
	for _, m := range all {
		if m.spec.Group == ledger {
			continue // It is deployed late.
		}
		if err := m.start(); err != nil {
			end(err)
		}
	}

	var tasks sync.WaitGroup
	start := func(task func() error) {
		tasks.Go(func() {
			if err := task(); err != nil {
				end(err)
			}
		})
	}
	var p progress
	p.wanted.Store(int64(o.messages))
	traffic, endTraffic := context.WithCancel(ctx)
	defer endTraffic()
	newSaboteur := func(stream uint64) *saboteur {
		return &saboteur{random: rand.New(rand.NewPCG(o.seed, stream)), journal: j, apis: apis, traffic: traffic, progress: &p, rate: o.rate}
	}
	if err := awaitStarts(ctx, admin, o); err != nil {
		end(err)
	}
	log.Printf("producing %d payments at up to %d a second", o.messages, o.rate)
	start(func() error { return follow(ctx, j, c, o, &p) })
	start(func() error {
		defer endTraffic()
		return produce(ctx, client, j, o, &p)
	})
	deletionsEnded := make(chan struct{})
	start(func() error {
		defer close(deletionsEnded)
		return retention{newSaboteur(5), admin, ofRefunds}.run(ctx)
	})
	start(func() error {
		defer p.refundsEnded.Store(true)
		return produceRefunds(ctx, cluster.Addrs(), j, &p.refundsWaiting, deletionsEnded)
	})
	tasks.Go(func() {
		if reach(traffic, &p.through, int64(o.messages/3)) {
			addPartitions(traffic, admin)
		}
	})
	start(func() error { return newSaboteur(1).harassMembers(ctx, upstream) })
	start(func() error { return newSaboteur(2).harassMembers(ctx, gated) })
	start(func() error { return newSaboteur(3).harassBrokers(ctx, cluster) })
	start(func() error { return newSaboteur(4).waive(ctx, cluster.Addrs(), sound) })
	tasks.Wait()

	err = context.Cause(ctx)
	switch {
	case errors.Is(err, errFinished):
		err = nil
	case errors.Is(err, errStuck):
		err = fmt.Errorf("%w\n%s", err, statuses(append(gated, ofRefunds[refunder])))
	}
	for _, m := range all {
		m.kill()
	}
	return errors.Join(err, j.replay(c.see))
}

func createTopics(ctx context.Context, admin *kadm.Client) error {
	const recheckPartitions = 2
	topics := maps.Clone(partitions)
	topics[waiverTopic] = 1
	for _, g := range []group{viaSubscriber, viaMiddleware, viaOrigin, careless} {
		topics[g.recheckTopic()] = recheckPartitions
	}
	for topic, n := range topics {
		replicas := int16(3)
		if topic == postingsTopic {
			replicas = 2 // While either is away the high watermark stands still, and writes with acks=1 go on.
		}
		if _, err := admin.CreateTopic(ctx, n, replicas, nil, topic); err != nil {
			return fmt.Errorf("creating topic %s: %w", topic, err)
		}
	}
	return nil
}

// addPartitions gives the payments and the edges one more, which a chain must not overlook.
func addPartitions(ctx context.Context, admin *kadm.Client) {
	for _, topic := range []string{paymentsTopic, edgesTopic} {
		for pause := time.Duration(0); sleep(ctx, pause); pause = time.Second {
			responses, err := admin.UpdatePartitions(ctx, int(partitions[topic])+1, topic)
			if err == nil {
				err = responses.Error()
			}
			// The second means that an attempt whose answer was lost took effect.
			if err == nil || errors.Is(err, kerr.InvalidPartitions) {
				log.Printf("add a partition to %s", topic)
				break
			}
			log.Printf("adding a partition to %s: %v", topic, err)
		}
	}
}
