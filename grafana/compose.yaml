# The exporter, Prometheus and Grafana on one Linux machine, reachable only from that machine:
#   GREENFLOW_GRID=DE docker compose -f grafana/compose.yaml up -d
name: greenflow

services:
  exporter:
    build: ..
    restart: unless-stopped
    pid: host
    cgroup: host
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      GREENFLOW_GRID: ${GREENFLOW_GRID:?set it to a country such as DE, a cloud region or a number in g/kWh}
      GREENFLOW_PUE: ${GREENFLOW_PUE:-1.0}
      GREENFLOW_SYSFS: /host/sys
      GREENFLOW_PASSWD: /host/etc/passwd
      # These two take effect only with "runtime: nvidia", or where that is Docker's default runtime.
      NVIDIA_VISIBLE_DEVICES: all
      NVIDIA_DRIVER_CAPABILITIES: utility
    volumes:
      - /sys/class:/host/sys/class:ro
      - /sys/devices:/host/sys/devices:ro
      - /sys/bus:/host/sys/bus:ro
      - /sys/fs/cgroup:/host/sys/fs/cgroup:ro
      - /etc/passwd:/host/etc/passwd:ro
      - /run/greenflow:/run/greenflow
    ports: ["127.0.0.1:19430:19430"]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      # Long enough for the budget dashboard to draw the whole month.
      - --storage.tsdb.retention.time=35d
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./budgets.yaml:/etc/prometheus/budgets.yaml:ro
      - ./rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: docker.io/grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/greenflow-cluster.json
    volumes:
      - ./provisioning:/etc/grafana/provisioning:ro
      - ./dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  prometheus:
  grafana:
