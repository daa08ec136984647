import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A dependency on the Java consumer. It calls commitSync after each batch if auto-commit is off.
 * With -Dworker=true it hands the work to another thread.
 */
public class PollLoop {
  public static void main(String[] args) {
    var service = Service.of(args);
    var config = new HashMap<String, Object>(service.settings());
    config.put("bootstrap.servers", service.brokers());
    config.put("group.id", service.group());
    boolean commitByHand = "false".equals(config.get("enable.auto.commit"));
    Executor work = Boolean.getBoolean("worker") ? Executors.newSingleThreadExecutor() : Runnable::run;

    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(service.topic()));
      while (true) {
        var records = consumer.poll(Duration.ofMillis(100));
        for (var record : records) {
          work.execute(() -> service.process(record.value()));
        }
        if (commitByHand && !records.isEmpty()) {
          consumer.commitSync();
        }
      }
    }
  }
}
