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
