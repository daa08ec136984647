/* A dependency on librdkafka. It stores each offset after the work if the
 * automatic store is off, and commits in the background if auto-commit is off.
 *
 * Usage: consumer brokers group topic store [setting=value ...]
 */
#include <fcntl.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char error[512];
static int store, store_by_hand, uncommitted, in_flight;

static void fail(const char *doing, const char *cause) {
  fprintf(stderr, "%s: %s\n", doing, cause);
  exit(1);
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value) {
  if (rd_kafka_conf_set(conf, name, value, error, sizeof error) != RD_KAFKA_CONF_OK) fail(name, error);
}

/* Spends a payment's time on it, and then stores it. A payment is "id milliseconds ...". */
static void process(const rd_kafka_message_t *payment) {
  char head[32];
  int id, milliseconds;
  snprintf(head, sizeof head, "%.*s", (int)payment->len, (const char *)payment->payload);
  if (sscanf(head, "%d %d", &id, &milliseconds) != 2) fail("not a payment", head);
  usleep(milliseconds * 1000);
  if (dprintf(store, "%d\n", id) < 0) fail("storing", head);
}

/* Polls for a payment and processes it. Returns whether there was one. */
static int work_on_next(rd_kafka_t *consumer, int timeout_ms) {
  rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, timeout_ms);
  if (!message) return 0;
  int is_payment = !message->err;
  if (is_payment) {
    process(message);
    rd_kafka_resp_err_t err;
    if (store_by_hand && (err = rd_kafka_offset_store(message->rkt, message->partition, message->offset)))
      fail("storing an offset", rd_kafka_err2str(err));
  } else {
    fprintf(stderr, "polling: %s\n", rd_kafka_message_errstr(message));
  }
  rd_kafka_message_destroy(message);
  return is_payment;
}

static void on_commit(rd_kafka_t *consumer, rd_kafka_resp_err_t err, rd_kafka_topic_partition_list_t *offsets, void *opaque) {
  in_flight = 0;
  uncommitted |= err && err != RD_KAFKA_RESP_ERR__NO_OFFSET;
}

static void commit_async(rd_kafka_t *consumer) {
  for (;;) {
    if (work_on_next(consumer, in_flight ? 2 : 100)) uncommitted = 1;
    if (uncommitted && !in_flight) {
      in_flight = rd_kafka_commit(consumer, NULL, 1) == RD_KAFKA_RESP_ERR_NO_ERROR;
      uncommitted = !in_flight;
    }
  }
}

int main(int argc, char **argv) {
  if (argc < 5) fail("usage", "consumer brokers group topic store [setting=value ...]");
  store = open(argv[4], O_WRONLY | O_APPEND);
  if (store < 0) fail("cannot open the store", argv[4]);

  rd_kafka_conf_t *conf = rd_kafka_conf_new();
  set(conf, "bootstrap.servers", argv[1]);
  set(conf, "group.id", argv[2]);
  int commit_by_hand = 0;
  for (int i = 5; i < argc; i++) {
    store_by_hand |= strcmp(argv[i], "enable.auto.offset.store=false") == 0;
    commit_by_hand |= strcmp(argv[i], "enable.auto.commit=false") == 0;
    const char *name = strsep(&argv[i], "=");
    set(conf, name, argv[i]);
  }
  if (commit_by_hand) rd_kafka_conf_set_offset_commit_cb(conf, on_commit);

  rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, error, sizeof error);
  if (!consumer) fail("starting", error);
  rd_kafka_poll_set_consumer(consumer);
  rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
  rd_kafka_topic_partition_list_add(topics, argv[3], RD_KAFKA_PARTITION_UA);
  rd_kafka_resp_err_t err = rd_kafka_subscribe(consumer, topics);
  if (err) fail("subscribing", rd_kafka_err2str(err));

  if (commit_by_hand) commit_async(consumer);
  for (;;) work_on_next(consumer, 100);
}
