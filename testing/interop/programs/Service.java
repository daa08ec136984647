import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.HashMap;
import java.util.Map;

/** What the Java dependencies share: their command line, and their work. */
record Service(String brokers, String group, String topic, String store, Map<String, String> settings)
    implements Serializable {

  /** Parses: brokers group topic store [setting=value ...]. */
  static Service of(String[] args) {
    var settings = new HashMap<String, String>();
    for (int i = 4; i < args.length; i++) {
      String[] setting = args[i].split("=", 2);
      settings.put(setting[0], setting[1]);
    }
    return new Service(args[0], args[1], args[2], args[3], settings);
  }

  /** Spends a payment's time on it, and then stores it. A payment is "id milliseconds ...". */
  void process(String payment) {
    String[] fields = payment.split(" ", 3);
    try {
      Thread.sleep(Long.parseLong(fields[1]));
      Files.writeString(Path.of(store), fields[0] + "\n", StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException(e);
    }
  }

  /** Returns one of a few accounts, in a way that has nothing to do with the payment's partition. */
  static String account(String payment) {
    return "account-" + Integer.parseInt(payment.split(" ", 2)[0]) % 7;
  }
}
