package start

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// On a distant broker, sarama begins a session's claims a round trip apart.
func TestClaimsThatBeginOneByOneShareTheirCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions = 100
		const roundTrip = gatherFor/10 + time.Microsecond
		var sizes []int
		b := batcher[int32]{
			session: t.Context(),
			size:    func() int { return partitions },
			call: func(asked []kafkaconn.Partition) (map[kafkaconn.Partition]result[int32], error) {
				sizes = append(sizes, len(asked))
				results := map[kafkaconn.Partition]result[int32]{}
				for _, p := range asked {
					results[p] = result[int32]{value: p.Index}
				}
				return results, nil
			},
		}

		var claims sync.WaitGroup
		for index := range int32(partitions) {
			claims.Go(func() {
				own, err := b.do(t.Context(), kafkaconn.Partition{Topic: "payments", Index: index})
				assert.NoError(t, err)
				assert.Equal(t, index, own)
			})
			time.Sleep(roundTrip)
		}
		claims.Wait()
		assert.Equal(t, []int{10, 10, 10, 10, 10, 10, 10, 10, 10, 10}, sizes)
	})
}
