package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
)

// behindABacklog shows what the spacing of a dependency's commits costs a gated service that waits for it.
func behindABacklog(ctx context.Context, b *testbed) error {
	const partitions = 12
	each := sized(b, 10_000, 2_000)
	topic, remove, err := b.backlog(ctx, partitions, each, payloadBytes)
	if err != nil {
		return err
	}
	defer remove()

	drain := job{Topic: topic, Partitions: partitions, Drain: int64(partitions * each)}
	ways := []way{ungatedPrompt, ungatedUnspaced}
	rounds := sized(b, b.rounds, 1)
	finished := map[way][]float64{} // In milliseconds after the dependency's first message.
	trailed := map[way][]float64{}  // In milliseconds after its last.
	var later []float64
	for round := range rounds {
		for i := range ways {
			w := ways[(i+round)%len(ways)]
			dependency, gated, err := b.drainInARow(ctx, drain, w)
			if err != nil {
				return err
			}
			finished[w] = append(finished[w], millis(gated.To.Sub(dependency.From)))
			trailed[w] = append(trailed[w], millis(gated.To.Sub(dependency.To)))
		}
		later = append(later, finished[ungatedPrompt][round]-finished[ungatedUnspaced][round])
	}

	rows := [][]string{{"the dependency", "after its first message", "least", "most", "after its last"}}
	for _, w := range ways {
		rows = append(rows, []string{
			w.String(), figure(quantile(finished[w], 0.5)), figure(slices.Min(finished[w])), figure(slices.Max(finished[w])), figure(quantile(trailed[w], 0.5)),
		})
	}
	b.table(fmt.Sprintf("When the gated service finishes %d messages (ms, medians of %d rounds)", drain.Drain, rounds), rows)
	b.atMost("a gated service", "finishes later than with no spacing, ms", quantile(later, 0.5), 100)
	return nil
}

// drainInARow starts a gated service, and then the dependency that it waits for. It returns when each was at work.
func (b *testbed) drainInARow(ctx context.Context, drain job, dependencyWay way) (dependency, gated window, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	groups, err := stoppedAt(ctx, b.admin, 2, drain.Topic, drain.Partitions, 0)
	if err != nil {
		return window{}, window{}, err
	}
	first := drain
	first.Way = dependencyWay
	first.Own = groups[0]
	first.LastCommit = true
	second := drain
	second.Way = middleware
	second.Own = groups[1]
	second.Groups = []string{first.Own}

	waiting, err := b.spawn(ctx, second)
	if err != nil {
		return window{}, window{}, err
	}
	var firstOutcome outcome
	err = b.awaitMember(ctx, second.Own)
	if err == nil {
		firstOutcome, err = b.do(ctx, first)
	}
	if err != nil {
		cancel()
	}
	secondOutcome, secondErr := waiting.wait()
	return firstOutcome.Drained, secondOutcome.Drained, errors.Join(err, secondErr)
}

// awaitMember returns once a group's member has its partitions, and has had time to fetch them.
func (b *testbed) awaitMember(ctx context.Context, group string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for sleepUntil(ctx, time.Now().Add(20*ms)) {
		described, err := b.admin.DescribeGroups(ctx, group)
		if err == nil && described[group].State == "Stable" {
			sleepUntil(ctx, time.Now().Add(500*ms))
			return ctx.Err()
		}
	}
	return fmt.Errorf("group %s has no member: %w", group, ctx.Err())
}

// backlogHidingTracer gives the tracer inside it claims whose partitions seem to end at zero.
type backlogHidingTracer struct{ kafka.SaramaTracer }

func (t backlogHidingTracer) WrapConsumerGroupHandler(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	return backlogHidingHandler{t.SaramaTracer.WrapConsumerGroupHandler(h)}
}

type backlogHidingHandler struct{ sarama.ConsumerGroupHandler }

func (h backlogHidingHandler) ConsumeClaim(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	return h.ConsumerGroupHandler.ConsumeClaim(sess, backlogHidingClaim{claim})
}

type backlogHidingClaim struct{ sarama.ConsumerGroupClaim }

func (backlogHidingClaim) HighWaterMarkOffset() int64 { return 0 }
