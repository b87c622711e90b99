# Every replica reports the same database, sensors and outbox, so those are taken with min or max and never summed.
groups:
  - name: greywatch-attacks
    rules:
      # Scans are left out: a network on the internet is scanned all day. The service's own notices can tell
      # those from a scan that starts at home.
      - alert: GreywatchAttack
        expr: sum by (class) (increase(greywatch_incidents_total{class!="Probe"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.class }} incident has opened. The console has its source and target."

  - name: greywatch-service
    rules:
      - alert: GreywatchDown
        expr: (max(up{job="greywatch"}) or vector(0)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Greywatch service answers, so nothing is being detected.
      - alert: GreywatchDatabaseDown
        expr: greywatch_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its database. Its log says why; sensors are spooling."
      - alert: GreywatchDatabaseNearlyFull
        expr: max(greywatch_database_bytes / greywatch_database_limit_bytes) > 0.8
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The database is near --max-database-mb, where incidents are deleted before their time.
      - alert: GreywatchSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(greywatch_request_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One request in a hundred takes over 2.5 s. Add workers or replicas.
      - alert: GreywatchQueueFilling
        expr: greywatch_queue_bytes / greywatch_queue_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.instance }} is nearly full. Add workers or replicas."
      - alert: GreywatchRefusingRequests
        expr: sum by (reason) (rate(greywatch_rejected_requests_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Requests keep being refused as {{ $labels.reason }}."

  - name: greywatch-models
    rules:
      - alert: GreywatchReloadFailed
        expr: increase(greywatch_model_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a bundle and still serves the old one. Its log says why."
      - alert: GreywatchDrift
        expr: max by (model) (greywatch_drift_ratio) > 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Over a tenth of the traffic is new to the model {{ $labels.model }}. See `greywatch learn`."

  - name: greywatch-notices
    rules:
      - alert: GreywatchNoticesStuck
        expr: min by (receiver) (greywatch_outbox_oldest_seconds) > 600
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Notices for {{ $labels.receiver }} have waited over 10 minutes. Try `greywatch notify`."
      - alert: GreywatchNoticesDropped
        expr: sum by (receiver, reason) (increase(greywatch_notices_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Notices for {{ $labels.receiver }} were dropped ({{ $labels.reason }})."

  # From the sensors' heartbeats, so Prometheus need not reach a sensor.
  - name: greywatch-sensors
    rules:
      - alert: GreywatchSensorSilent
        expr: min by (sensor) (greywatch_sensor_silence_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nothing has come from the sensor {{ $labels.sensor }} for over 2 minutes."
      - alert: GreywatchSensorDroppingPackets
        expr: >-
          max by (sensor) (
            rate(greywatch_sensor_reported_drops_total[5m])
            / (rate(greywatch_sensor_reported_drops_total[5m]) + rate(greywatch_sensor_reported_packets_total[5m]))
          ) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The sensor {{ $labels.sensor }} misses over 1% of packets. Raise --buffer-mb, or filter."
      - alert: GreywatchSensorLosingRecords
        expr: max by (sensor) (increase(greywatch_sensor_reported_lost_records_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The spool of the sensor {{ $labels.sensor }} overflowed, and records were lost."

  # From a sensor's own /metrics, where Prometheus scrapes it.
  - name: greywatch-scraped-sensors
    rules:
      - alert: GreywatchInterfaceDown
        expr: greywatch_sensor_interface_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.interface }} on {{ $labels.instance }} has no link."
      - alert: GreywatchSpoolFilling
        expr: greywatch_sensor_spool_bytes / greywatch_sensor_spool_limit_bytes > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The spool on {{ $labels.instance }} is over half full. At its cap, records are lost."
      - alert: GreywatchRecordsSetAside
        expr: increase(greywatch_sensor_rejected_records_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The service refused records from {{ $labels.instance }}. See `greywatch resend`."
