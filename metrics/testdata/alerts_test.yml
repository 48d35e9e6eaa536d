rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - name: a healthy pipeline raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="ingestd"}', values: 1+0x90}
      - {series: 'millrace_pipeline_ready{pipeline="p"}', values: 1+0x90}
      - {series: 'millrace_partition_lag_offsets{pipeline="p"}', values: 900000-1000x90}
      - {series: 'millrace_partition_high_water_mark{pipeline="p"}', values: 10+100x90}
      - {series: 'millrace_partition_last_stable_offset{pipeline="p"}', values: 0+100x90}
      - {series: 'millrace_rejects_total{pipeline="p"}', values: 3+0x90}
      - {series: 'millrace_expired_offsets_total{pipeline="p"}', values: 0+0x90}
      - {series: 'millrace_config_reloads_total{result="refused"}', values: 0+0x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: every trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="ingestd"}', values: 0+0x30}
      - {series: 'millrace_pipeline_ready{pipeline="p"}', values: 0+0x30}
      - {series: 'millrace_partition_lag_offsets{pipeline="p"}', values: 200000+1000x30}
      - {series: 'millrace_partition_high_water_mark{pipeline="p"}', values: 10+100x30}
      - {series: 'millrace_partition_last_stable_offset{pipeline="p"}', values: 5+0x30}
      - {series: 'millrace_rejects_total{pipeline="p"}', values: _x25 1+0x5}
      - {series: 'millrace_expired_offsets_total{pipeline="p"}', values: 7+0x30}
      - {series: 'millrace_config_reloads_total{result="refused"}', values: 0+0x25 1+0x5}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 7}]
