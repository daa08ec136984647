# Prometheus alert rules for Headgate. They need Prometheus 2.42 or later.
# monitoring.md explains them, and runbook.md says what to do about each.
#
# Each rule sums over a service's instances, so one outage is one alert. If you
# route by a label such as namespace, add it to every "by".
groups:
  - name: headgate
    rules:
      # A hold's timer begins anew with each rebalance and restart, but its
      # offset stays the same. It is -1 while the partition flows, and absent
      # while no instance has the partition.
      - record: partition:headgate_held_offset:max
        expr: max by (gate, topic, partition, group) (last_over_time(headgate_held_offset[1m]))

      # This is 1 if the message that is held was already held 3 minutes ago.
      # A backlog that drains never is, however old its messages are.
      - record: partition:headgate_held_offset:same3m
        expr: |
          (partition:headgate_held_offset:max >= bool 0)
            * (partition:headgate_held_offset:max == bool max_over_time(partition:headgate_held_offset:max[10m] offset 3m))

      # A healthy gate always holds something, and a dependency that commits
      # once a minute passes through "stalled". So this goes by the wait of one
      # message. Keep the limit, here and above, over your slowest dependency's
      # commit interval, or on a chain over the sum of its stages' intervals.
      # The 10 minutes bridge the time for which a crash loop keeps a service down.
      - alert: HeadgateLongHold
        expr: |
          max by (gate, group) (headgate_longest_hold_seconds) > 180
            or max by (gate, group) (last_over_time(partition:headgate_held_offset:same3m[10m])) == 1
        keep_firing_for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Group {{ $labels.group }} holds messages at gate {{ $labels.gate }}'
          description: >-
            A message has waited for over 3 minutes.
            {{- range printf "topk(1, headgate_longest_hold_seconds{gate=%q, group=%q} > 0)" $labels.gate $labels.group | query }}
            It is on {{ .Labels.topic }}, and waits for the group on {{ .Labels.stage_topic }}: {{ .Labels.state }}.
            {{- else }} No instance has it now, so the service may be restarting.
            {{- end }}

      # These states will hold the next message, even if none is held now.
      - alert: HeadgateDependencyFault
        expr: |
          max by (gate, group, state) (
            headgate_partitions{state=~"beyond_end|deleted_unread|topic_missing|login_failed|not_authorized|unreachable|wrong_cluster|closed"} > 0
              unless ignoring (group, stage_topic, state) headgate_dependency_waived == 1
          )
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} cannot rely on group {{ $labels.group }}: {{ $labels.state }}'

      # "for" is longer than the range, so one burst of errors doesn't fire it.
      - alert: HeadgateReadingsFailing
        expr: max by (gate, group) (rate(headgate_reading_errors_total[5m]) / rate(headgate_readings_total[5m]) > 0.1)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the readings of group {{ $labels.group }} fail'

      # With ReleaseStaleAfter no hold grows long, and this fires instead.
      - alert: HeadgateReleasingStale
        expr: sum by (gate, dependency) (rate(headgate_early_releases_total{reason="stale"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} keeps releasing messages ahead of {{ $labels.dependency }}'

      - alert: HeadgateDependencyWaived
        expr: max by (gate, dependency) (max_over_time(headgate_dependency_waived[2m])) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.dependency }} is still waived at gate {{ $labels.gate }}'

      # The log warns at the same point. The time left is known once a message at
      # the gate is 5 s old, if the tracker has DescribeConfigs on the topic.
      # For copies that wait, the topic is the recheck topic.
      - alert: HeadgateRetentionNear
        expr: |
          min by (gate, topic, size_limited) (
            headgate_retention_left_seconds < ignoring (size_limited) group_left headgate_retention_period_seconds / 4
          )
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'Retention may delete messages of {{ $labels.topic }} that gate {{ $labels.gate }} holds'
          description: >-
            The oldest may go {{ if gt $value 0.0 }}in {{ $value | humanizeDuration }}{{ else }}at any moment{{ end }}.
            {{- if eq $labels.size_limited "true" }} A size limit may delete it sooner.{{ end }}
            Raise {{ with printf "headgate_retention_setting_info{gate=%q, topic=%q}" $labels.gate $labels.topic | query -}}
            {{ . | first | label "setting" }}{{ else }}the retention{{ end }}, or end the hold.

      # Better found now than in the night that needs a waiver.
      - alert: HeadgateWaiverTopicUnusable
        expr: min by (gate, waiver_topic) (headgate_waiver_topic_usable) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} can follow no waiver from {{ $labels.waiver_topic }}: its status page says why'

      - alert: HeadgateWaiversVoided
        expr: time() - max by (gate, waiver_topic) (headgate_waivers_voided_timestamp_seconds) < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: 'Every earlier waiver from {{ $labels.waiver_topic }} has ended at gate {{ $labels.gate }}: its status page says why'

      # Copies wait for as long as the outage lasts, and the retention of the
      # recheck topic applies to them. After a start, old copies count as having
      # waited until the group's next commit, which "for" sits out.
      - alert: HeadgateCopiesWaiting
        expr: max by (gate, group) (max_over_time(headgate_recheck_longest_hold_seconds[2m])) > 3600
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Messages that went early at gate {{ $labels.gate }} still wait for {{ $labels.group }}'

      # No message can go early, so a waiver would release nothing.
      - alert: HeadgateRecheckTopicUnusable
        expr: min by (gate, recheck_topic) (headgate_recheck_topic_usable) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Gate {{ $labels.gate }} can write no copy to {{ $labels.recheck_topic }}: its status page says why'

      - alert: HeadgateCopiesUnread
        expr: max by (gate, recheck_topic) (headgate_recheck_unread_copies) > 0
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Nothing reads the {{ $value }} copies of gate {{ $labels.gate }} on {{ $labels.recheck_topic }}'

      # A handler has reported that the group doesn't answer. A waiver is the
      # way out, so this is quiet under one.
      - alert: HeadgateDependencyUnavailable
        expr: |
          max by (gate, group) (
            headgate_partitions{state="unavailable"} > 0
              unless ignoring (group, stage_topic, state) headgate_dependency_waived == 1
          )
        for: 1m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Group {{ $labels.group }} does not answer, and holds messages at gate {{ $labels.gate }}'
          description: 'The status page has the cause. Bring it back, or waive it.'

      # The gate holds nothing here, so no waiver helps. The group is the service's own.
      - alert: HeadgateRedelivering
        expr: max by (gate, group) (headgate_longest_hold_seconds{state="redelivering"}) > 60
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: 'A message keeps coming back from its handler at gate {{ $labels.gate }}'
          description: 'Its partition gets no further. The log has the error.'

      # None of these ends by itself: the service's code or config has to change,
      # or a record has to be dealt with. The group is the service's own.
      - alert: HeadgateServiceFault
        expr: max by (gate, group, state) (headgate_partitions{state=~"not_attached|no_dependency|acked_while_held|unreadable"}) > 0
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'The service behind gate {{ $labels.gate }} has a fault of its own: {{ $labels.state }}'
          description: 'No dependency is to blame. The status page and the log have the cause.'

      # The rules on losses fire for 15 minutes after a counter has changed.
      # increase() misses one that is above zero at its first scrape, or that rose
      # during a long gap. So they also compare it with its last value from before.
      - alert: HeadgateMessagesSkipped
        expr: |
          sum by (gate, topic, dependency) (
            increase(headgate_early_releases_total{reason="skipped"}[15m]) > 0
              or (last_over_time(headgate_early_releases_total{reason="skipped"}[15m]) > 0
                unless last_over_time(headgate_early_releases_total{reason="skipped"}[15m]) == last_over_time(headgate_early_releases_total{reason="skipped"}[1d] offset 15m))
          )
        labels:
          severity: critical
        annotations:
          summary: 'Messages of {{ $labels.topic }} passed gate {{ $labels.gate }} that {{ $labels.dependency }} never read'
          description: 'They were marked as skipped, and will not be checked again. The log has the offsets and the cause.'

      - alert: HeadgateMessagesUnproven
        expr: |
          sum by (gate, topic, dependency) (
            increase(headgate_early_releases_total{reason="unproven"}[15m]) > 0
              or (last_over_time(headgate_early_releases_total{reason="unproven"}[15m]) > 0
                unless last_over_time(headgate_early_releases_total{reason="unproven"}[15m]) == last_over_time(headgate_early_releases_total{reason="unproven"}[1d] offset 15m))
          )
        labels:
          severity: warning
        annotations:
          summary: 'Messages of {{ $labels.topic }} passed gate {{ $labels.gate }} that {{ $labels.dependency }} may never have read'
          description: 'Its first commit passed them all, as if it had started at the newest offset. The log has the offsets.'

      - alert: HeadgateCopiesSkipped
        expr: |
          sum by (gate, topic, dependency) (
            increase(headgate_recheck_skipped_total[15m]) > 0
              or (last_over_time(headgate_recheck_skipped_total[15m]) > 0
                unless last_over_time(headgate_recheck_skipped_total[15m]) == last_over_time(headgate_recheck_skipped_total[1d] offset 15m))
          )
        labels:
          severity: critical
        annotations:
          summary: 'Messages of {{ $labels.topic }} that went early at gate {{ $labels.gate }} had no full check: {{ $labels.dependency }} never read them'

      - alert: HeadgateOffsetsLost
        expr: |
          sum by (gate, topic, consumer_group, kind) (
            increase(headgate_lost_offsets_total[15m]) > 0
              or (last_over_time(headgate_lost_offsets_total[15m]) > 0
                unless last_over_time(headgate_lost_offsets_total[15m]) == last_over_time(headgate_lost_offsets_total[1d] offset 15m))
          )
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
