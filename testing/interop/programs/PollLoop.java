import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A dependency on the Java consumer. -Dcommit=sync or async commits after each batch, and
 * -Dcommit=finally also as the loop ends. -Dworker=true hands the work to another thread.
 * -DthrowAt=N throws at the Nth record, after which the consumer is closed and a new one starts,
 * as when a service is restarted.
 */
public class PollLoop {
  final Service service;
  final Executor work = Boolean.getBoolean("worker") ? Executors.newSingleThreadExecutor() : Runnable::run;
  final int throwAt = Integer.getInteger("throwAt", 0);
  int seen;
  boolean uncommitted, inFlight;

  static class Thrown extends RuntimeException {}

  PollLoop(Service service) {
    this.service = service;
  }

  public static void main(String[] args) {
    var loop = new PollLoop(Service.of(args));
    try {
      loop.run();
    } catch (Thrown e) {
      System.err.println("threw in mid-batch");
      loop.run();
    }
  }

  void run() {
    var config = new HashMap<String, Object>(service.settings());
    config.put("bootstrap.servers", service.brokers());
    config.put("group.id", service.group());
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(service.topic()));
      switch (System.getProperty("commit", "auto")) {
        case "sync" -> commitSync(consumer);
        case "async" -> commitAsync(consumer);
        case "finally" -> commitFinally(consumer);
        default -> autoCommit(consumer);
      }
    }
  }

  void autoCommit(Consumer<String, String> consumer) {
    while (true) {
      for (var record : consumer.poll(Duration.ofMillis(100))) {
        process(record.value());
      }
    }
  }

  void commitSync(Consumer<String, String> consumer) {
    while (true) {
      var records = consumer.poll(Duration.ofMillis(100));
      for (var record : records) {
        process(record.value());
      }
      if (!records.isEmpty()) {
        consumer.commitSync();
      }
    }
  }

  void commitFinally(Consumer<String, String> consumer) {
    try {
      commitAsync(consumer);
    } finally {
      consumer.commitSync();
    }
  }

  void commitAsync(Consumer<String, String> consumer) {
    uncommitted = inFlight = false;
    while (true) {
      for (var record : consumer.poll(Duration.ofMillis(inFlight ? 2 : 100))) {
        process(record.value());
        uncommitted = true;
      }
      if (uncommitted && !inFlight) {
        uncommitted = false;
        inFlight = true;
        consumer.commitAsync((offsets, error) -> {
          inFlight = false;
          uncommitted |= error != null;
        });
      }
    }
  }

  void process(String payment) {
    if (++seen == throwAt) {
      throw new Thrown();
    }
    work.execute(() -> service.process(payment));
  }
}
