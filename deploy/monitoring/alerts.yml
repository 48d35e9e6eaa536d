# Prometheus alert rules. They expect ingestd to be scraped as job "ingestd".
groups:
  - name: millrace
    rules:
      - alert: MillraceDown
        expr: up{job="ingestd"} == 0 or absent(up{job="ingestd"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: ingestd cannot be scraped.

      - alert: MillracePipelineNotReady
        expr: millrace_pipeline_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has failed or is waiting for a server; its log says which."

      - alert: MillraceFallingBehind
        expr: |
          sum by (pipeline) (millrace_partition_lag_offsets) > 100000
          and sum by (pipeline) (deriv(millrace_partition_lag_offsets[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is behind and its lag is growing."

      - alert: MillraceOpenTransaction
        expr: |
          millrace_partition_high_water_mark > millrace_partition_last_stable_offset
          and changes(millrace_partition_last_stable_offset[10m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A producer's open transaction holds up {{ $labels.topic }}/{{ $labels.partition }}."

      # The second half catches a reason's first rejects, which increase() cannot see.
      - alert: MillraceRejects
        expr: |
          sum by (pipeline, table, reason) (
            increase(millrace_rejects_total[15m]) > 0
            or (millrace_rejects_total unless millrace_rejects_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is rejecting messages for {{ $labels.table }}: {{ $labels.reason }}."

      - alert: MillraceMessagesExpired
        expr: |
          increase(millrace_expired_offsets_total[1h]) > 0
          or (millrace_expired_offsets_total > 0 unless millrace_expired_offsets_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted messages before {{ $labels.pipeline }} read them."

      - alert: MillraceReloadRefused
        expr: increase(millrace_config_reloads_total{result="refused"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The config file was refused, and would be at the next start too.
