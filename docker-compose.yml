# docker compose up --detach --build                  on the CPU
# docker compose --profile gpu up --detach --build    on an NVIDIA GPU
# Settings go into deploy/service.env and deploy/sensor.env. See docs/deployment.md.
name: greywatch

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-cpu-image: &cpu-image
  build: {context: ., target: cpu}

x-after-secrets: &after-secrets
  depends_on:
    secrets: {condition: service_completed_successfully}

x-service: &service
  <<: [*confined, *after-secrets]
  ports: ["127.0.0.1:8000:8000"]
  env_file: [{path: deploy/service.env, required: false}]
  environment: &tokens
    GREYWATCH_SEND_TOKEN_FILE: /run/greywatch/send/secret
    GREYWATCH_READ_TOKEN_FILE: /run/greywatch/read/secret
    GREYWATCH_ADMIN_TOKEN_FILE: /run/greywatch/admin/secret
  volumes:
    - service-data:/var/lib/greywatch
    - service-cache:/var/cache/greywatch
    - send-token:/run/greywatch/send:ro
    - read-token:/run/greywatch/read:ro
    - admin-token:/run/greywatch/admin:ro
  stop_grace_period: 40s
  healthcheck:
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
    start_period: 60s

services:
  # Makes the three tokens and Grafana's password at the first start, and exits.
  secrets:
    <<: [*confined, *cpu-image]
    restart: "no"
    network_mode: none
    command: [greywatch-secrets, /run/greywatch/send, /run/greywatch/read, /run/greywatch/admin, /run/greywatch/grafana]
    volumes:
      - send-token:/run/greywatch/send
      - read-token:/run/greywatch/read
      - admin-token:/run/greywatch/admin
      - grafana-password:/run/greywatch/grafana

  service:
    <<: [*service, *cpu-image]
    profiles: ["", cpu] # the empty name matches when no profile is chosen, so that `gpu` replaces this one

  service-gpu:
    <<: *service
    profiles: [gpu]
    build: {context: ., target: cuda}
    environment:
      <<: *tokens
      GREYWATCH_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  sensor:
    <<: [*confined, *cpu-image, *after-secrets]
    command: [greywatch-sensor]
    network_mode: host
    cap_add: [NET_RAW]
    security_opt: [] # no-new-privileges would void the file capability; the sensor sets it once it has that
    env_file: [{path: deploy/sensor.env, required: false}]
    environment:
      GREYWATCH_URL: http://127.0.0.1:8000
      GREYWATCH_TOKEN_FILE: /run/greywatch/send/secret
      GREYWATCH_METRICS: 127.0.0.1:9587
    volumes:
      - sensor-data:/var/lib/greywatch
      - sensor-cache:/var/cache/greywatch
      - send-token:/run/greywatch/send:ro
    stop_grace_period: 20s

  # The sensor's /metrics asks for no token, so it stays on the host's loopback. Prometheus and Grafana join it there.
  prometheus:
    <<: [*confined, *after-secrets]
    image: prom/prometheus:v3.5.0
    network_mode: host
    command:
      - --web.listen-address=127.0.0.1:9090
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --storage.tsdb.retention.size=2GB
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus
      - read-token:/run/greywatch/read:ro

  grafana:
    <<: [*confined, *after-secrets]
    image: grafana/grafana:12.1.1
    network_mode: host
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/greywatch/grafana/secret
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/greywatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-data:/var/lib/grafana
      - grafana-password:/run/greywatch/grafana:ro

volumes:
  admin-token:
  grafana-data:
  grafana-password:
  prometheus-data:
  read-token:
  send-token:
  sensor-cache:
  sensor-data:
  service-cache:
  service-data:
