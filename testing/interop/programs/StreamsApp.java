import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Repartitioned;

/** A dependency on Kafka Streams, which does its work after a repartition topic. */
public class StreamsApp {
  public static void main(String[] args) {
    var service = Service.of(args);
    var config = new Properties();
    config.putAll(service.settings());
    config.put("bootstrap.servers", service.brokers());
    config.put("application.id", service.group());
    config.put("state.dir", service.store() + "-state");

    var topology = new StreamsBuilder();
    topology
        .stream(service.topic(), Consumed.with(Serdes.String(), Serdes.String()))
        .selectKey((key, payment) -> Service.account(payment))
        .repartition(Repartitioned.with(Serdes.String(), Serdes.String()).withName("by-account"))
        .foreach((account, payment) -> service.process(payment));
    new KafkaStreams(topology.build(), config).start();
  }
}
