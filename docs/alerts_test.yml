# promtool test rules docs/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: something is always held briefly, and an empty partition has no commit
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="behind"}'
        values: 0.9x120
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="behind"}'
        values: 11x120
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="never_committed"}'
        values: 1x120
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unreachable"}'
        values: 0x120
      - series: 'headgate_dependency_waived{gate="aml", topic="payments", dependency="graph"}'
        values: 0x120
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="stale"}'
        values: 0x120
      - series: 'headgate_readings_total{gate="aml", group="graph"}'
        values: 0+600x120
      - series: 'headgate_reading_errors_total{gate="aml", group="graph"}'
        values: 0+1x120
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 2h
        exp_samples: []

  - name: an idle Flink job commits 10 s after a checkpoint each minute, and every scrape comes just before
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 70x120
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 12x120
      - series: 'headgate_dependency_waived{gate="aml", topic="payments", dependency="graph"}'
        values: 0x120
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 2h
        exp_samples: []

  - name: a coordinator is away for a minute
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unreachable"}'
        values: 0x9 5 65 0x48
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unreachable"}'
        values: 0x9 12 12 0x48
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="stale"}'
        values: 0x9 100 900x49
      - series: 'headgate_readings_total{gate="aml", group="graph"}'
        values: 0+150x60
      - series: 'headgate_reading_errors_total{gate="aml", group="graph"}'
        values: 0x9 12 162x49
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 1h
        exp_samples: []

  - name: the last stage of a chain stops, and returns
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{gate="aml", topic="payments", dependency="extractor > graph@edges", group="graph", stage_topic="edges", state="stalled"}'
        values: 0+60x9 0x5
    alert_rule_test:
      - {alertname: HeadgateLongHold, eval_time: 3m, exp_alerts: []}
      - alertname: HeadgateLongHold
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, group: graph}
            exp_annotations:
              summary: 'Group graph holds messages at gate aml'
              description: 'A message has waited for over 3 minutes. It is on payments, and waits for the group on edges: stalled.'
      - {alertname: HeadgateLongHold, eval_time: 11m, exp_alerts: []}

  - name: a right is missing while no message comes, on two gates of which one has waived the group
    interval: 1m
    input_series:
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="not_authorized"}'
        values: 12x10
      - series: 'headgate_dependency_waived{gate="aml", topic="payments", dependency="graph"}'
        values: 0x10
      - series: 'headgate_partitions{gate="fraud", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="not_authorized"}'
        values: 12x10
      - series: 'headgate_dependency_waived{gate="fraud", topic="payments", dependency="graph"}'
        values: 1x10
    alert_rule_test:
      - {alertname: HeadgateDependencyFault, eval_time: 1m, exp_alerts: []}
      - alertname: HeadgateDependencyFault
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, group: graph, state: not_authorized}
            exp_annotations:
              summary: 'Gate aml cannot rely on group graph: not_authorized'

  - name: every fourth reading fails
    interval: 1m
    input_series:
      - series: 'headgate_readings_total{gate="aml", group="graph"}'
        values: 0+600x30
      - series: 'headgate_reading_errors_total{gate="aml", group="graph"}'
        values: 0+150x30
    alert_rule_test:
      - {alertname: HeadgateReadingsFailing, eval_time: 14m, exp_alerts: []}
      - alertname: HeadgateReadingsFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, group: graph}
            exp_annotations:
              summary: '25% of the readings of group graph fail'

  - name: messages keep going stale
    interval: 1m
    input_series:
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="stale"}'
        values: 0+500x30
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="waived"}'
        values: 0+500x30
    alert_rule_test:
      - {alertname: HeadgateReleasingStale, eval_time: 14m, exp_alerts: []}
      - alertname: HeadgateReleasingStale
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, dependency: graph}
            exp_annotations:
              summary: 'Gate aml keeps releasing messages ahead of graph'

  - name: a waiver is forgotten
    interval: 1m
    input_series:
      - series: 'headgate_dependency_waived{gate="aml", topic="payments", dependency="graph"}'
        values: 1x70 0x5
    alert_rule_test:
      - {alertname: HeadgateDependencyWaived, eval_time: 59m, exp_alerts: []}
      - alertname: HeadgateDependencyWaived
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, dependency: graph}
            exp_annotations:
              summary: 'graph is still waived at gate aml'
      - {alertname: HeadgateDependencyWaived, eval_time: 74m, exp_alerts: []}

  - name: held messages near a retention of 8 hours, which is then raised to 24
    interval: 1h
    input_series:
      - series: 'headgate_retention_left_seconds{gate="aml", topic="payments", size_limited="false"}'
        values: 27000-3600x6 59400
      - series: 'headgate_retention_period_seconds{gate="aml", topic="payments"}'
        values: 28800x6 86400
      - series: 'headgate_retention_setting_info{gate="aml", topic="payments", setting="retention.ms"}'
        values: 1x7
      - series: 'headgate_retention_left_seconds{gate="aml", topic="kept", size_limited="false"}'
        values: Inf Inf Inf Inf Inf Inf Inf Inf
    alert_rule_test:
      - {alertname: HeadgateRetentionNear, eval_time: 5h, exp_alerts: []}
      - alertname: HeadgateRetentionNear
        eval_time: 6h
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, topic: payments, size_limited: 'false'}
            exp_annotations:
              summary: 'Retention may delete messages of payments that gate aml holds'
              description: 'The oldest may go in 1h 30m 0s. Raise retention.ms, or end the hold.'
      - {alertname: HeadgateRetentionNear, eval_time: 7h, exp_alerts: []}

  - name: a held message has outlived the retention of a topic with a size limit
    interval: 1m
    input_series:
      - series: 'headgate_retention_left_seconds{gate="aml", topic="payments", size_limited="true"}'
        values: '-60'
      - series: 'headgate_retention_period_seconds{gate="aml", topic="payments"}'
        values: '28800'
    alert_rule_test:
      - alertname: HeadgateRetentionNear
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, topic: payments, size_limited: 'true'}
            exp_annotations:
              summary: 'Retention may delete messages of payments that gate aml holds'
              description: 'The oldest may go at any moment. A size limit may delete it sooner. Raise the retention, or end the hold.'

  - name: the waiver topic is away for two minutes, and later deleted and created again
    interval: 1m
    input_series:
      - series: 'headgate_waiver_topic_usable{gate="aml", waiver_topic="waivers"}'
        values: 1 0 0 1x6 0x9 1x30
      - series: 'headgate_waivers_voided_timestamp_seconds{gate="aml", waiver_topic="waivers"}'
        values: _x20 1200x30
    alert_rule_test:
      - {alertname: HeadgateWaiverTopicUnusable, eval_time: 2m, exp_alerts: []}
      - alertname: HeadgateWaiverTopicUnusable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, waiver_topic: waivers}
            exp_annotations:
              summary: 'Gate aml can follow no waiver from waivers: its status page says why'
      - {alertname: HeadgateWaiverTopicUnusable, eval_time: 20m, exp_alerts: []}
      - alertname: HeadgateWaiversVoided
        eval_time: 34m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, waiver_topic: waivers}
            exp_annotations:
              summary: 'Every earlier waiver from waivers has ended at gate aml: its status page says why'
      - {alertname: HeadgateWaiversVoided, eval_time: 35m, exp_alerts: []}

  - name: copies wait through an outage, which is no long hold
    interval: 1m
    input_series:
      - series: 'headgate_recheck_longest_hold_seconds{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 0+60x70 0x10
    alert_rule_test:
      - {alertname: HeadgateCopiesWaiting, eval_time: 65m, exp_alerts: []}
      - {alertname: HeadgateLongHold, eval_time: 61m, exp_alerts: []}
      - alertname: HeadgateCopiesWaiting
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, group: graph}
            exp_annotations:
              summary: 'Messages that went early at gate aml still wait for graph'
      - {alertname: HeadgateCopiesWaiting, eval_time: 79m, exp_alerts: []}

  - name: the recheck topic is missing, and once it is created nothing reads it
    interval: 1m
    input_series:
      - series: 'headgate_recheck_topic_usable{gate="aml", recheck_topic="payments.recheck"}'
        values: 0x9 1x30
      - series: 'headgate_recheck_unread_copies{gate="aml", recheck_topic="payments.recheck"}'
        values: 0x19 50x9 0x10
    alert_rule_test:
      - {alertname: HeadgateRecheckTopicUnusable, eval_time: 4m, exp_alerts: []}
      - alertname: HeadgateRecheckTopicUnusable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, recheck_topic: payments.recheck}
            exp_annotations:
              summary: 'Gate aml can write no copy to payments.recheck: its status page says why'
      - {alertname: HeadgateRecheckTopicUnusable, eval_time: 11m, exp_alerts: []}
      - {alertname: HeadgateCopiesUnread, eval_time: 24m, exp_alerts: []}
      - alertname: HeadgateCopiesUnread
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, recheck_topic: payments.recheck}
            exp_annotations:
              summary: 'Nothing reads the 50 copies of gate aml on payments.recheck'
      - {alertname: HeadgateCopiesUnread, eval_time: 32m, exp_alerts: []}

  - name: an API is away for one scrape, then dies, and is waived
    interval: 1m
    input_series:
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unavailable"}'
        values: 0 4 0 0 4x10
      - series: 'headgate_dependency_waived{gate="aml", topic="payments", dependency="graph"}'
        values: 0x7 1x6
    alert_rule_test:
      - {alertname: HeadgateDependencyUnavailable, eval_time: 1m, exp_alerts: []}
      - {alertname: HeadgateDependencyUnavailable, eval_time: 4m, exp_alerts: []}
      - alertname: HeadgateDependencyUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, group: graph}
            exp_annotations:
              summary: 'Group graph does not answer, and holds messages at gate aml'
              description: 'The status page has the cause. Bring it back, or waive it.'
      - {alertname: HeadgateDependencyUnavailable, eval_time: 10m, exp_alerts: []}

  - name: a handler that reports nothing keeps failing
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{gate="aml", topic="payments", group="aml", stage_topic="payments", state="redelivering"}'
        values: 30 90 stale
    alert_rule_test:
      - {alertname: HeadgateRedelivering, eval_time: 0m, exp_alerts: []}
      - alertname: HeadgateRedelivering
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, group: aml}
            exp_annotations:
              summary: 'A message keeps coming back from its handler at gate aml'
              description: 'Its partition gets no further. The log has the error.'
      - {alertname: HeadgateRedelivering, eval_time: 5m, exp_alerts: []}

  - name: retention overtakes a dependency once
    interval: 1m
    input_series:
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="skipped"}'
        values: 0x29 50x30
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="waived"}'
        values: 1+5x60
      - series: 'headgate_recheck_skipped_total{gate="aml", topic="payments", dependency="graph"}'
        values: 0x29 7x30
    alert_rule_test:
      - {alertname: HeadgateMessagesSkipped, eval_time: 29m, exp_alerts: []}
      - {alertname: HeadgateCopiesSkipped, eval_time: 29m, exp_alerts: []}
      - alertname: HeadgateMessagesSkipped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, topic: payments, dependency: graph}
            exp_annotations:
              summary: 'Messages of payments passed gate aml that graph never read'
              description: 'They were marked as skipped, and will not be checked again. The log has the offsets and the cause.'
      - alertname: HeadgateCopiesSkipped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, topic: payments, dependency: graph}
            exp_annotations:
              summary: 'Messages of payments that went early at gate aml had no full check: graph never read them'
      - {alertname: HeadgateMessagesSkipped, eval_time: 46m, exp_alerts: []}
      - {alertname: HeadgateCopiesSkipped, eval_time: 46m, exp_alerts: []}

  - name: a service finds at its start that copies are gone, before its first scrape
    interval: 1m
    input_series:
      - series: 'headgate_lost_offsets_total{gate="aml", topic="payments.recheck", consumer_group="aml", kind="copies"}'
        values: _x20 100x30
      - series: 'headgate_lost_offsets_total{gate="aml", topic="payments", consumer_group="aml", kind="messages"}'
        values: _x20 0x30
    alert_rule_test:
      - alertname: HeadgateOffsetsLost
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, topic: payments.recheck, consumer_group: aml, kind: copies}
            exp_annotations:
              summary: 'Retention deleted copies of payments.recheck before group aml had handled them'
              description: 'The log of gate aml has the offsets.'
      - {alertname: HeadgateOffsetsLost, eval_time: 36m, exp_alerts: []}

  - name: a dependency keeps committing, and falls further behind
    interval: 1m
    input_series:
      - series: 'headgate_message_age_seconds{gate="aml", topic="payments", partition="0"}'
        values: 0+60x30
      - series: 'headgate_message_age_seconds{gate="aml", topic="payments", partition="1"}'
        values: 1x30
    alert_rule_test:
      - {alertname: HeadgateMessagesOld, eval_time: 20m, exp_alerts: []}
      - alertname: HeadgateMessagesOld
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, topic: payments}
            exp_annotations:
              summary: 'Messages of payments are 21m 0s old at gate aml'

  - name: a dependency is dead for 20 minutes, and a restart every other minute resets each hold and moves the partitions
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{instance="a", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 1 61 1 61 1 61 1 61 1 61 1 61 1 61 1 61 1 61 1 61 0x5
      - series: 'headgate_longest_hold_seconds{instance="b", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 1 61 1 61 1 61 1 61 1 61 1 61 1 61 1 61 1 61 1 61 0x5
      - series: 'headgate_held_offset{instance="a", gate="aml", topic="payments", partition="0", group="graph"}'
        values: 23 23 stale _ 23 23 stale _ 23 23 stale _ 23 23 stale _ 23 23 stale _ -1x5
      - series: 'headgate_held_offset{instance="b", gate="aml", topic="payments", partition="0", group="graph"}'
        values: stale _ 23 23 stale _ 23 23 stale _ 23 23 stale _ 23 23 stale _ 23 23 stale
      - series: 'headgate_held_offset{instance="b", gate="aml", topic="payments", partition="1", group="graph"}'
        values: 40x19 -1x5
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="HeadgateLongHold", alertstate="firing"}[1d])
        eval_time: 19m
        exp_samples:
          - labels: '{alertname="HeadgateLongHold", alertstate="firing", severity="critical", gate="aml", group="graph"}'
            value: 17
    alert_rule_test:
      - {alertname: HeadgateLongHold, eval_time: 23m, exp_alerts: []}

  - name: the only instance is in a crash loop, and is up for one scrape in six minutes
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{instance="a", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="behind"}'
        values: 5 stale _ _ _ _ 5 stale _ _ _ _ 5 stale _ _ _ _ 5 stale _ _ _ _ 5 stale _ _ _ _ 0x5
      - series: 'headgate_held_offset{instance="a", gate="aml", topic="payments", partition="0", group="graph"}'
        values: 23 stale _ _ _ _ 23 stale _ _ _ _ 23 stale _ _ _ _ 23 stale _ _ _ _ 23 stale _ _ _ _ -1x5
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="HeadgateLongHold", alertstate="firing"}[1d])
        eval_time: 29m
        exp_samples:
          - labels: '{alertname="HeadgateLongHold", alertstate="firing", severity="critical", gate="aml", group="graph"}'
            value: 24
    alert_rule_test:
      - alertname: HeadgateLongHold
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, group: graph}
            exp_annotations:
              summary: 'Group graph holds messages at gate aml'
              description: 'A message has waited for over 3 minutes. No instance has it now, so the service may be restarting.'
      - {alertname: HeadgateLongHold, eval_time: 32m, exp_alerts: []}

  - name: an old backlog drains behind a job that commits every other minute, and the service restarts meanwhile
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{instance="a", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 50 110 50 110 50 110 50 110 50 110 50 110
      - series: 'headgate_held_offset{instance="a", gate="aml", topic="payments", partition="0", group="graph"}'
        values: 100 100 200 200 stale 300 400 400 500 500 600 600
      - series: 'headgate_message_age_seconds{instance="a", gate="aml", topic="payments", partition="0"}'
        values: 890-60x11
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 12m
        exp_samples: []

  - name: a service is stopped during an everyday hold, and finds the message passed when it is back
    interval: 1m
    input_series:
      - series: 'headgate_held_offset{instance="a", gate="aml", topic="payments", partition="0", group="graph"}'
        values: 10 20 30 stale _x7 -1x10
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 20m
        exp_samples: []

  - name: a failed scrape and a long gap are no new loss, but a loss during the gap is
    interval: 1m
    input_series:
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="skipped"}'
        values: 50x29 stale 50x19 stale _x28 50x40
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="unproven"}'
        values: 50x29 stale 50x19 stale _x28 50x40
      - series: 'headgate_recheck_skipped_total{gate="aml", topic="payments", dependency="graph"}'
        values: 50x29 stale 50x19 stale _x28 50x40
      - series: 'headgate_lost_offsets_total{gate="aml", topic="payments", consumer_group="aml", kind="messages"}'
        values: 50x29 stale 50x19 stale _x28 60x40
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS[60m]))
        eval_time: 78m
        exp_samples: []
      - expr: count by (alertname) (count_over_time(ALERTS[100m]))
        eval_time: 118m
        exp_samples:
          - {labels: '{alertname="HeadgateOffsetsLost"}', value: 1}

  - name: trouble on three instances is one alert of each kind
    interval: 1m
    input_series:
      - series: 'headgate_longest_hold_seconds{instance="a", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 200x10
      - series: 'headgate_partitions{instance="a", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unavailable"}'
        values: 4x10
      - series: 'headgate_retention_left_seconds{instance="a", gate="aml", topic="payments", size_limited="false"}'
        values: 60x10
      - series: 'headgate_retention_period_seconds{instance="a", gate="aml", topic="payments"}'
        values: 3600x10
      - series: 'headgate_lost_offsets_total{instance="a", gate="aml", topic="payments", consumer_group="aml", kind="messages"}'
        values: 0 5x9
      - series: 'headgate_longest_hold_seconds{instance="b", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 200x10
      - series: 'headgate_partitions{instance="b", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unavailable"}'
        values: 4x10
      - series: 'headgate_retention_left_seconds{instance="b", gate="aml", topic="payments", size_limited="false"}'
        values: 60x10
      - series: 'headgate_retention_period_seconds{instance="b", gate="aml", topic="payments"}'
        values: 3600x10
      - series: 'headgate_lost_offsets_total{instance="b", gate="aml", topic="payments", consumer_group="aml", kind="messages"}'
        values: 0 5x9
      - series: 'headgate_longest_hold_seconds{instance="c", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="stalled"}'
        values: 200x10
      - series: 'headgate_partitions{instance="c", gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unavailable"}'
        values: 4x10
      - series: 'headgate_retention_left_seconds{instance="c", gate="aml", topic="payments", size_limited="false"}'
        values: 60x10
      - series: 'headgate_retention_period_seconds{instance="c", gate="aml", topic="payments"}'
        values: 3600x10
      - series: 'headgate_lost_offsets_total{instance="c", gate="aml", topic="payments", consumer_group="aml", kind="messages"}'
        values: 0 5x9
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="HeadgateLongHold"}', value: 1}
          - {labels: '{alertname="HeadgateDependencyUnavailable"}', value: 1}
          - {labels: '{alertname="HeadgateRetentionNear"}', value: 1}
          - {labels: '{alertname="HeadgateOffsetsLost"}', value: 1}

  - name: an API stays dead through a rebalance
    interval: 1m
    input_series:
      - series: 'headgate_partitions{gate="aml", topic="payments", dependency="graph", group="graph", stage_topic="payments", state="unavailable"}'
        values: 4 4 4 0 4 4 stale 4 4 4
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="HeadgateDependencyUnavailable", alertstate="firing"}[1d])
        eval_time: 9m
        exp_samples:
          - labels: '{alertname="HeadgateDependencyUnavailable", alertstate="firing", severity="critical", gate="aml", group="graph"}'
            value: 9

  - name: the tombstones of a compacted topic are near their end
    interval: 1m
    input_series:
      - series: 'headgate_retention_left_seconds{gate="aml", topic="accounts", size_limited="false"}'
        values: '3600'
      - series: 'headgate_retention_period_seconds{gate="aml", topic="accounts"}'
        values: '86400'
      - series: 'headgate_retention_setting_info{gate="aml", topic="accounts", setting="delete.retention.ms"}'
        values: '1'
    alert_rule_test:
      - alertname: HeadgateRetentionNear
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, topic: accounts, size_limited: 'false'}
            exp_annotations:
              summary: 'Retention may delete messages of accounts that gate aml holds'
              description: 'The oldest may go in 1h 0m 0s. Raise delete.retention.ms, or end the hold.'

  - name: a dependency's first commit passes all that waited for it
    interval: 1m
    input_series:
      - series: 'headgate_early_releases_total{gate="aml", topic="payments", dependency="graph", reason="unproven"}'
        values: 0x9 200x30
    alert_rule_test:
      - {alertname: HeadgateMessagesUnproven, eval_time: 9m, exp_alerts: []}
      - {alertname: HeadgateMessagesSkipped, eval_time: 10m, exp_alerts: []}
      - alertname: HeadgateMessagesUnproven
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, gate: aml, topic: payments, dependency: graph}
            exp_annotations:
              summary: 'Messages of payments passed gate aml that graph may never have read'
              description: 'Its first commit passed them all, as if it had started at the newest offset. The log has the offsets.'
      - {alertname: HeadgateMessagesUnproven, eval_time: 26m, exp_alerts: []}

  - name: two instances have each fault of a service's own, restart, and are then mended
    interval: 1m
    input_series:
      - series: 'headgate_partitions{instance="a", gate="aml", topic="payments", stage_topic="payments", state="not_attached"}'
        values: 1 1 stale _ _ 1 stale
      - series: 'headgate_partitions{instance="b", gate="aml", topic="payments", stage_topic="payments", state="not_attached"}'
        values: 1 1 stale _ _ 1 stale
      - series: 'headgate_partitions{instance="a", gate="aml", topic="payments", stage_topic="payments", state="no_dependency"}'
        values: 1 1 stale _ _ 1 stale
      - series: 'headgate_partitions{instance="b", gate="aml", topic="payments", stage_topic="payments", state="no_dependency"}'
        values: 1 1 stale _ _ 1 stale
      - series: 'headgate_partitions{instance="a", gate="aml", topic="payments", group="aml", stage_topic="payments", state="acked_while_held"}'
        values: 1 1 stale _ _ 1 stale
      - series: 'headgate_partitions{instance="b", gate="aml", topic="payments", group="aml", stage_topic="payments", state="acked_while_held"}'
        values: 1 1 stale _ _ 1 stale
      - series: 'headgate_partitions{instance="a", gate="aml", topic="payments", group="aml", stage_topic="payments", state="unreadable"}'
        values: 1 1 stale _ _ 1 stale
      - series: 'headgate_partitions{instance="b", gate="aml", topic="payments", group="aml", stage_topic="payments", state="unreadable"}'
        values: 1 1 stale _ _ 1 stale
    alert_rule_test:
      - alertname: HeadgateServiceFault
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, gate: aml, state: not_attached}
            exp_annotations:
              summary: 'The service behind gate aml has a fault of its own: not_attached'
              description: 'No dependency is to blame. The status page and the log have the cause.'
          - exp_labels: {severity: critical, gate: aml, state: no_dependency}
            exp_annotations:
              summary: 'The service behind gate aml has a fault of its own: no_dependency'
              description: 'No dependency is to blame. The status page and the log have the cause.'
          - exp_labels: {severity: critical, gate: aml, group: aml, state: acked_while_held}
            exp_annotations:
              summary: 'The service behind gate aml has a fault of its own: acked_while_held'
              description: 'No dependency is to blame. The status page and the log have the cause.'
          - exp_labels: {severity: critical, gate: aml, group: aml, state: unreadable}
            exp_annotations:
              summary: 'The service behind gate aml has a fault of its own: unreadable'
              description: 'No dependency is to blame. The status page and the log have the cause.'
      - {alertname: HeadgateServiceFault, eval_time: 12m, exp_alerts: []}
