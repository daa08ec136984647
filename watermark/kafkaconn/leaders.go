package kafkaconn

// Partitions names partitions by topic.
type Partitions = map[string][]int32

// ByLeader sorts partitions by the ID of their leader, which is -1 where none is known. It keeps their order.
func (c *Client) ByLeader(partitions Partitions) map[int32]Partitions {
	shares := map[int32]Partitions{}
	for topic, all := range partitions {
		leaderOf := c.Leaders(topic)
		led := map[int32][]int32{}
		for _, p := range all {
			leader := leaderOf(p)
			led[leader] = append(led[leader], p)
		}
		for leader, share := range led {
			if shares[leader] == nil {
				shares[leader] = Partitions{}
			}
			shares[leader][topic] = share
		}
	}
	return shares
}

// Leaders returns a function that gives the leader of each of a topic's partitions as it is known now, or -1.
func (c *Client) Leaders(topic string) func(partition int32) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	leaders := c.routes.leaders[topic]
	return func(p int32) int32 {
		if p < 0 || int(p) >= len(leaders) {
			return -1
		}
		return leaders[p]
	}
}
