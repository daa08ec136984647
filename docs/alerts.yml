# Prometheus alert rules for Headgate. monitoring.md explains them, and
# runbook.md says what to do in each state.
groups:
  - name: headgate
    rules:
      # A healthy gate always holds something, and a dependency that commits
      # once a minute passes through "stalled". So this goes by the age of one
      # hold. Keep the limit above your slowest dependency's commit interval,
      # or on a chain above the sum of its stages' intervals.
      - alert: HeadgateLongHold
        expr: headgate_longest_hold_seconds > 180
        labels:
          severity: critical
        annotations:
          summary: 'Group {{ $labels.group }} holds {{ $labels.topic }} at gate {{ $labels.gate }}: {{ $labels.state }}'
          description: 'A message has waited {{ $value | humanizeDuration }} for {{ $labels.group }} on {{ $labels.stage_topic }}.'

      # These states will hold the next message, even if none is held now.
      - alert: HeadgateDependencyFault
        expr: |
          headgate_partitions{state=~"beyond_end|deleted_unread|topic_missing|login_failed|not_authorized|unreachable|wrong_cluster|closed"} > 0
            unless ignoring (group, stage_topic, state) headgate_dependency_waived == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} cannot rely on group {{ $labels.group }} on {{ $labels.stage_topic }}: {{ $labels.state }}'

      # "for" is longer than the range, so one burst of errors doesn't fire it.
      - alert: HeadgateReadingsFailing
        expr: rate(headgate_reading_errors_total[5m]) / rate(headgate_readings_total[5m]) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the readings of group {{ $labels.group }} fail'

      # With ReleaseStaleAfter no hold grows long, and this fires instead.
      - alert: HeadgateReleasingStale
        expr: rate(headgate_early_releases_total{reason="stale"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} keeps releasing {{ $labels.topic }} ahead of {{ $labels.dependency }}'

      - alert: HeadgateDependencyWaived
        expr: headgate_dependency_waived == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.dependency }} is still waived on {{ $labels.topic }} at gate {{ $labels.gate }}'

      # The log warns at the same point. The time left is known once a message at
      # the gate is 5 s old, if the tracker has DescribeConfigs on the topic.
      # For copies that wait, the topic is the recheck topic.
      - alert: HeadgateRetentionNear
        expr: headgate_retention_left_seconds < ignoring (size_limited) group_left headgate_retention_period_seconds / 4
        labels:
          severity: critical
        annotations:
          summary: 'Retention may delete messages of {{ $labels.topic }} that gate {{ $labels.gate }} holds'
          description: 'The oldest may go {{ if gt $value 0.0 }}in {{ $value | humanizeDuration }}{{ else }}at any moment{{ end }}.{{ if eq $labels.size_limited "true" }} A size limit may delete it sooner.{{ end }} Raise retention.ms, or end the hold.'

      # Better found now than in the night that needs a waiver.
      - alert: HeadgateWaiverTopicUnusable
        expr: headgate_waiver_topic_usable == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} can follow no waiver from {{ $labels.waiver_topic }}: its status page says why'

      - alert: HeadgateWaiversVoided
        expr: time() - headgate_waivers_voided_timestamp_seconds < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: 'Every earlier waiver from {{ $labels.waiver_topic }} has ended at gate {{ $labels.gate }}: its status page says why'

      # Copies wait for as long as the outage lasts, and the retention of the
      # recheck topic applies to them.
      - alert: HeadgateCopiesWaiting
        expr: headgate_recheck_longest_hold_seconds > 3600
        labels:
          severity: warning
        annotations:
          summary: 'Messages of {{ $labels.topic }} that went early at gate {{ $labels.gate }} still wait for {{ $labels.group }}: {{ $labels.state }}'

      # No message can go early, so a waiver would release nothing.
      - alert: HeadgateRecheckTopicUnusable
        expr: headgate_recheck_topic_usable == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} can write no copy to {{ $labels.recheck_topic }}: its status page says why'

      - alert: HeadgateCopiesUnread
        expr: headgate_recheck_unread_copies > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'Nothing reads the {{ $value }} copies of gate {{ $labels.gate }} on {{ $labels.recheck_topic }}'

      # A handler has reported that the group doesn't answer. A waiver is the
      # way out, so this is quiet under one.
      - alert: HeadgateDependencyUnavailable
        expr: |
          headgate_partitions{state="unavailable"} > 0
            unless ignoring (group, stage_topic, state) headgate_dependency_waived == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Group {{ $labels.group }} does not answer, and holds {{ $labels.topic }} at gate {{ $labels.gate }}'
          description: 'The status page has the cause. Bring it back, or waive it.'

      # The gate holds nothing here, so no waiver helps.
      - alert: HeadgateRedelivering
        expr: headgate_longest_hold_seconds{state="redelivering"} > 60
        labels:
          severity: critical
        annotations:
          summary: 'A message of {{ $labels.topic }} keeps coming back from its handler at gate {{ $labels.gate }}'
          description: 'Its partition has been stuck for {{ $value | humanizeDuration }}. The log has the error.'

      # A counter may be above zero at its first scrape, where increase() sees
      # nothing. The next three rules also look for such a new series.
      - alert: HeadgateMessagesSkipped
        expr: |
          increase(headgate_early_releases_total{reason="skipped"}[15m]) > 0
            or (headgate_early_releases_total{reason="skipped"} > 0 unless headgate_early_releases_total offset 15m)
        labels:
          severity: critical
        annotations:
          summary: 'Messages of {{ $labels.topic }} passed gate {{ $labels.gate }} that {{ $labels.dependency }} never read'
          description: 'Retention overtook it. They were marked as skipped, and will not be checked again. The log has the offsets.'

      - alert: HeadgateCopiesSkipped
        expr: |
          increase(headgate_recheck_skipped_total[15m]) > 0
            or (headgate_recheck_skipped_total > 0 unless headgate_recheck_skipped_total offset 15m)
        labels:
          severity: critical
        annotations:
          summary: 'Messages of {{ $labels.topic }} that went early at gate {{ $labels.gate }} had no full check: {{ $labels.dependency }} never read them'

      - alert: HeadgateOffsetsLost
        expr: |
          increase(headgate_lost_offsets_total[15m]) > 0
            or (headgate_lost_offsets_total > 0 unless headgate_lost_offsets_total offset 15m)
        labels:
          severity: critical
        annotations:
          summary: 'Retention deleted {{ $labels.kind }} of {{ $labels.topic }} before group {{ $labels.consumer_group }} had handled them'
          description: 'The log of gate {{ $labels.gate }} has the offsets.'

      # Behind a dependency that is slow but keeps committing, no hold grows
      # long. Set the limit to the delay that your service can bear.
      - alert: HeadgateMessagesOld
        expr: max by (gate, topic) (headgate_message_age_seconds) > 15 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Messages of {{ $labels.topic }} are {{ $value | humanizeDuration }} old at gate {{ $labels.gate }}'
