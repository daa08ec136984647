package watermark_test

import (
	"net"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

func TestNewTrackerNamesTheMistake(t *testing.T) {
	t.Parallel()
	// It accepts connections and never answers.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, silent.Close()) }()
	brokers := []string{silent.Addr().String()}
	noUser := sarama.NewConfig()
	noUser.Net.SASL.Enable = true

	for cause, config := range map[string]watermark.Config{
		"no brokers: set Brokers":             {},
		"a broker address is empty":           {Brokers: []string{""}},
		"has space around it":                 {Brokers: []string{" " + brokers[0]}},
		"must be one host:port":               {Brokers: []string{brokers[0] + "," + brokers[0]}},
		"MaxAge is negative":                  {Brokers: brokers, MaxAge: -1},
		"negative Timeout":                    {Brokers: brokers, Timeout: -1},
		"MaxReadsPerSecond is negative":       {Brokers: brokers, MaxReadsPerSecond: -1},
		"set Timeout (5s) below MaxAge (5s)":  {Brokers: brokers, Timeout: 5 * time.Second},
		"raise MaxAge (1s) or MaxReads":       {Brokers: brokers, MaxAge: time.Second, MaxReadsPerSecond: 1},
		"Net.SASL.User must not be empty":     {Brokers: brokers, OverwriteSaramaConfig: noUser},
		"cannot reach Kafka at " + brokers[0]: {Brokers: brokers, Timeout: 100 * time.Millisecond},
		"no answer within 150ms":              {Brokers: brokers, MaxAge: 300 * time.Millisecond},
	} {
		_, err := watermark.NewTracker(config, nil)
		require.ErrorContains(t, err, cause)
	}
}

func TestDependencyValidate(t *testing.T) {
	t.Parallel()
	then := func(stages ...watermark.Stage) watermark.Dependency {
		return watermark.Dependency{Topic: "payments", Group: "streams", Then: stages}
	}
	for cause, d := range map[string]watermark.Dependency{
		"a topic is empty":                             {Group: "graph"},
		"a group is empty":                             then(watermark.Stage{Topic: "edges"}),
		`group "graph " has space around it`:           {Topic: "payments", Group: "graph "},
		`topic " payments" has space around it`:        {Topic: "enriched", Origin: " payments", Group: "graph"},
		`group "a\nb" has a character that isn't text`: {Topic: "payments", Group: "a\nb"},
		`group "streams" is on topic "payments" twice`: then(watermark.Stage{Topic: "payments", Group: "streams"}),
	} {
		require.ErrorContains(t, d.Validate(), cause)
	}

	repartitioned := then(watermark.Stage{Topic: "repartition", Group: "streams"})
	require.NoError(t, repartitioned.Validate())
	require.Equal(t, "streams > streams@repartition", repartitioned.String())
}
