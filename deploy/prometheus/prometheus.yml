# For docker-compose.yml. Elsewhere, change the target and the token's file, and keep the job's name.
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
      - targets: ["greywatch:8000"]
