apiVersion: 1
providers:
  - name: GreenFlow
    type: file
    folder: GreenFlow
    options:
      path: /etc/grafana/dashboards
