# Tests the query of monitoring.md#scaling: promtool test rules docs/scaling_test.yml
tests:
  - name: graph stops, is waived at minute 3, and the backlog drains
    interval: 1m
    input_series:
      - series: 'headgate_readings_total{instance="a", gate="aml", group="graph"}'
        values: 0+600x5
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="payments", partition="0", consumer_group="aml"}'
        values: 0 0 0 30000 12000 5
      - series: 'headgate_backlog_releasable_offsets{instance="b", gate="aml", topic="payments", partition="1", consumer_group="aml"}'
        values: 0 0 0 20000 3000 2
      - series: 'headgate_backlog_held_offsets{instance="a", gate="aml", topic="payments", partition="0", consumer_group="aml"}'
        values: 0 10000 20000 0 0 0
      - series: 'headgate_backlog_releasable_offsets{instance="c", gate="fraud", topic="payments", partition="0", consumer_group="fraud"}'
        values: 777x5
    promql_expr_test:
      - expr: &query |
          sum(min by (topic, partition, consumer_group, handler) (headgate_backlog_releasable_offsets{gate="aml"}))
            or 0 * count(headgate_readings_total{gate="aml"})
        eval_time: 2m
        exp_samples: [{labels: '{}', value: 0}]
      - {expr: *query, eval_time: 3m, exp_samples: [{labels: '{}', value: 50000}]}
      - {expr: *query, eval_time: 5m, exp_samples: [{labels: '{}', value: 7}]}

  - name: with the middleware, a has lost partition 1 to b at minute 1, and still reports it
    interval: 1m
    input_series:
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="payments", partition="0", handler="detect"}'
        values: 10x9
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="payments", partition="1", handler="detect"}'
        values: 900+10000x9
      - series: 'headgate_backlog_releasable_offsets{instance="b", gate="aml", topic="payments", partition="1", handler="detect"}'
        values: _ 20x8
    promql_expr_test:
      - {expr: *query, eval_time: 0m, exp_samples: [{labels: '{}', value: 910}]}
      - {expr: *query, eval_time: 9m, exp_samples: [{labels: '{}', value: 30}]}

  - name: each topic, group and handler has a backlog of its own
    interval: 1m
    input_series:
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="payments", partition="0", handler="detect"}'
        values: '1'
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="refunds", partition="0", handler="detect"}'
        values: '20'
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="payments", partition="0", handler="audit"}'
        values: '300'
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="payments", partition="0", consumer_group="aml"}'
        values: '4000'
      - series: 'headgate_backlog_releasable_offsets{instance="a", gate="aml", topic="payments", partition="0", consumer_group="scores"}'
        values: '50000'
    promql_expr_test:
      - {expr: *query, eval_time: 0m, exp_samples: [{labels: '{}', value: 54321}]}

  - name: no message has come since the start, and then the scrapes fail
    interval: 1m
    input_series:
      - series: 'headgate_readings_total{instance="a", gate="aml", group="graph"}'
        values: 0 0 stale
    promql_expr_test:
      - {expr: *query, eval_time: 1m, exp_samples: [{labels: '{}', value: 0}]}
      - {expr: *query, eval_time: 2m, exp_samples: []}
