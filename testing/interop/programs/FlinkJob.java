import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * A dependency on Flink, run in this process, which does its slow work after a keyBy. With
 * -Doutput=TOPIC it is a stage instead: it writes each payment there, in transactions.
 */
public class FlinkJob {
  public static void main(String[] args) throws Exception {
    var service = Service.of(args);
    var config = Configuration.fromMap(service.settings());
    for (String server : new String[] {"jobmanager.bind-host", "taskmanager.bind-host", "rest.bind-address"}) {
      config.setString(server, "127.0.0.1");
    }
    config.setString("restart-strategy.type", "none");
    var flink = StreamExecutionEnvironment.createLocalEnvironment(2, config);

    var source = KafkaSource.<String>builder()
        .setBootstrapServers(service.brokers())
        .setGroupId(service.group())
        .setTopics(service.topic())
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setValueOnlyDeserializer(new SimpleStringSchema())
        .build();
    var byAccount = flink.fromSource(source, WatermarkStrategy.noWatermarks(), "payments").keyBy(Service::account);

    String output = System.getProperty("output");
    if (output == null) {
      byAccount
          .map(payment -> {
            service.process(payment);
            return payment;
          })
          .sinkTo(new DiscardingSink<>());
    } else {
      byAccount.sinkTo(transactionalSink(service, output));
    }
    flink.execute(service.group());
  }

  static KafkaSink<String> transactionalSink(Service service, String topic) {
    return KafkaSink.<String>builder()
        .setBootstrapServers(service.brokers())
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix(service.group())
        .setProperty("transaction.timeout.ms", "120000") // Flink's default is more than a broker allows.
        .setRecordSerializer(KafkaRecordSerializationSchema.builder()
            .setTopic(topic)
            .setValueSerializationSchema(new SimpleStringSchema())
            .build())
        .build();
  }
}
