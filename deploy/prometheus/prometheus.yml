# For docker-compose.yml. Elsewhere, change the targets and the token's file, and keep the first job's name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: greywatch
    authorization:
      credentials_file: /run/greywatch/read/secret
    static_configs:
      - targets: ["127.0.0.1:8000"]
  - job_name: greywatch-sensor
    static_configs:
      - targets: ["127.0.0.1:9587"]
