global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files:
  - rules/*.yaml
  - budgets.yaml

scrape_configs:
  - job_name: greenflow
    static_configs:
      # Each exporter needs a node label of its own.
      - targets: ["exporter:19430"]
        labels: {node: local}
