apiVersion: 1
providers:
  - name: Greywatch
    type: file
    options:
      path: /etc/grafana/dashboards
