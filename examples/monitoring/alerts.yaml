groups:
  - name: lockgate
    rules:
      - alert: LockgateWorkerDown
        expr: up{job="lockgate"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.instance }} does not answer"

      - alert: LockgateNoLeader
        expr: absent(lockgate_workers)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker leads, so nothing fails over. Is Kafka reachable?"

      - alert: LockgateConnectorFailed
        expr: lockgate_connector_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.connector }} has stopped. `lockgate status` gives the cause and the way out"

      - alert: LockgateConnectorWaiting
        expr: max by (connector) (max_over_time(lockgate_connector_state{state=~"waiting|unassigned"}[1m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has been waiting out an outage for five minutes"

      - alert: LockgateDestinationDown
        expr: max by (connector, destination) (lockgate_destination_down) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} cannot reach {{ $labels.destination }}"

      - alert: LockgateLagging
        expr: max by (connector) (lockgate_lag_seconds or lockgate_backlog_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is {{ $value | humanizeDuration }} behind"

      - alert: LockgateRetainsWal
        expr: max by (connector) (lockgate_retained_bytes) > 10 * 1024 ^ 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.connector }} keeps {{ $value | humanize1024 }}B of WAL on the database's disk"

      - alert: LockgateDeadLetters
        expr: sum by (connector) (increase(lockgate_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has set records aside as dead letters"

      - alert: LockgateDeprecatedVersionIsRead
        expr: max by (contract, version) (lockgate_deprecated_version_readers) > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.contract }}@{{ $labels.version }} is deprecated and has {{ $value }} readers"
