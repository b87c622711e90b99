# promtool test rules tests/deploy/rules_test.yml
# Each case lists every alert that fires, so it also shows that the others stay quiet.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a service that is scanned all day, with brief troubles, is quiet
    interval: 1m
    input_series:
      - &up {series: 'up{job="greywatch", instance="a"}', values: 1x200}
      - {series: 'up{job="greywatch", instance="b"}', values: 0x200}
      - {series: 'greywatch_incidents_total{class="Probe"}', values: 0+4x200}
      - {series: 'greywatch_incidents_total{class="DoS"}', values: 3x50 0x150} # a restart
      - {series: greywatch_database_up, values: 1x60 0 1x140}
      - {series: 'greywatch_rejected_requests_total{reason="invalid"}', values: 0x70 9x130}
      - {series: 'greywatch_drift_ratio{model="live"}', values: 0.01x30 0.7x30 0.01x140}
      - {series: 'greywatch_sensor_silence_seconds{sensor="gate", instance="a"}', values: 5x200}
      - {series: 'greywatch_sensor_silence_seconds{sensor="gate", instance="b"}', values: 0+60x200}
      - {series: 'greywatch_sensor_reported_packets_total{sensor="gate"}', values: 0+100000x200}
      - {series: 'greywatch_sensor_reported_drops_total{sensor="gate"}', values: 0+500x200}
      - {series: 'greywatch_request_seconds_bucket{le="2.5"}', values: 0+995x200}
      - {series: 'greywatch_request_seconds_bucket{le="10"}', values: 0+1000x200}
      - {series: 'greywatch_request_seconds_bucket{le="+Inf"}', values: 0+1000x200}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: []}

  - name: a flood fires, and ends by itself
    interval: 1m
    input_series:
      - *up
      - {series: 'greywatch_incidents_total{class="DoS"}', values: 0x5 1x30}
    alert_rule_test:
      - eval_time: 6m
        alertname: GreywatchAttack
        exp_alerts:
          - exp_labels: {class: DoS, severity: warning}
            exp_annotations: {summary: A DoS incident has opened. The console has its source and target.}
      - {eval_time: 20m, alertname: GreywatchAttack, exp_alerts: []}

  - name: a service that Prometheus does not even know of is down
    interval: 1m
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="GreywatchDown"}', value: 1}]

  - name: an overloaded service with a failing database
    interval: 1m
    input_series:
      - *up
      - {series: greywatch_database_up, values: 0x70}
      - {series: greywatch_database_bytes, values: 85x70}
      - {series: greywatch_database_limit_bytes, values: 100x70}
      - {series: greywatch_queue_bytes, values: 90x70}
      - {series: greywatch_queue_limit_bytes, values: 100x70}
      - {series: 'greywatch_rejected_requests_total{reason="unavailable"}', values: 0+1x70}
      - {series: 'greywatch_request_seconds_bucket{le="2.5"}', values: 0+950x70}
      - {series: 'greywatch_request_seconds_bucket{le="10"}', values: 0+1000x70}
      - {series: 'greywatch_request_seconds_bucket{le="+Inf"}', values: 0+1000x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="GreywatchDatabaseDown"}', value: 1}
          - {labels: '{alertname="GreywatchDatabaseNearlyFull"}', value: 1}
          - {labels: '{alertname="GreywatchQueueFilling"}', value: 1}
          - {labels: '{alertname="GreywatchRefusingRequests"}', value: 1}
          - {labels: '{alertname="GreywatchSlow"}', value: 1}

  - name: lasting drift, and a bad bundle
    interval: 1m
    input_series:
      - *up
      - {series: 'greywatch_drift_ratio{model="live"}', values: 0.3x70}
      - {series: 'greywatch_model_reloads_total{result="failed"}', values: 0x60 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="GreywatchDrift"}', value: 1}
          - {labels: '{alertname="GreywatchReloadFailed"}', value: 1}

  - name: a dead receiver fires once for all replicas
    interval: 1m
    input_series:
      - *up
      - {series: 'greywatch_outbox_oldest_seconds{receiver="slack", instance="a"}', values: 0+60x20}
      - {series: 'greywatch_outbox_oldest_seconds{receiver="slack", instance="b"}', values: 0+60x20}
      - {series: 'greywatch_outbox_oldest_seconds{receiver="eve", instance="a"}', values: 0x20}
      - {series: 'greywatch_notices_dropped_total{receiver="slack", reason="overflow"}', values: 0x12 4x8}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="GreywatchNoticesStuck"}', value: 1}
          - {labels: '{alertname="GreywatchNoticesDropped"}', value: 1}

  - name: sensors in trouble
    interval: 1m
    input_series:
      - *up
      - {series: 'greywatch_sensor_silence_seconds{sensor="gate", instance="a"}', values: 0+60x20}
      - {series: 'greywatch_sensor_silence_seconds{sensor="gate", instance="b"}', values: 0+60x20}
      - {series: 'greywatch_sensor_reported_packets_total{sensor="core"}', values: 0+100000x20}
      - {series: 'greywatch_sensor_reported_drops_total{sensor="core"}', values: 0+2000x20}
      - {series: 'greywatch_sensor_reported_lost_records_total{sensor="core"}', values: 0x10 50x10}
      - {series: 'greywatch_sensor_interface_up{interface="eth1"}', values: 0x20}
      - {series: greywatch_sensor_spool_bytes, values: 60x20}
      - {series: greywatch_sensor_spool_limit_bytes, values: 100x20}
      - {series: greywatch_sensor_rejected_records_total, values: 0x10 7x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="GreywatchSensorSilent"}', value: 1}
          - {labels: '{alertname="GreywatchSensorDroppingPackets"}', value: 1}
          - {labels: '{alertname="GreywatchSensorLosingRecords"}', value: 1}
          - {labels: '{alertname="GreywatchInterfaceDown"}', value: 1}
          - {labels: '{alertname="GreywatchSpoolFilling"}', value: 1}
          - {labels: '{alertname="GreywatchRecordsSetAside"}', value: 1}
