package kafkaconn

import "fmt"

// maxTopicName is the most bytes that Kafka allows in a topic's name.
const maxTopicName = 249

// checkTopicName fails for a name that could spoil a request for the other
// topics in it. A broker refuses any other bad name by itself.
func checkTopicName(topic string) error {
	if topic != "" && len(topic) <= maxTopicName {
		return nil
	}
	return marked{fmt.Errorf("topic %.40q has a name of %d bytes, and Kafka allows 1 to %d", topic, len(topic), maxTopicName), ErrNoTopic}
}

// sendableTopics leaves out the topics whose names can't be sent. It never returns nil, which would ask for all.
func sendableTopics(topics []string) []string {
	sendable := []string{}
	for _, topic := range topics {
		if checkTopicName(topic) == nil {
			sendable = append(sendable, topic)
		}
	}
	return sendable
}

// sendablePartitions does the same for partitions.
func sendablePartitions(partitions Partitions) Partitions {
	sendable := Partitions{}
	for topic, indexes := range partitions {
		if checkTopicName(topic) == nil {
			sendable[topic] = indexes
		}
	}
	return sendable
}
