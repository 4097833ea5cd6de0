# Each alert has an entry in docs/runbook.md. A budget alert with no tenant label is about the cluster's budget.
groups:
  - name: greenflow-budget-alerts
    rules:
      - alert: GreenFlowBudgetNearlyUsed
        expr: budget:greenflow_co2_used:ratio >= 0.8 <= 1
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.tenant "The cluster" }} has used {{ humanizePercentage $value }} of its monthly CO2 budget.'
          runbook: docs/runbook.md#greenflowbudgetnearlyused
      - alert: GreenFlowBudgetExceeded
        expr: budget:greenflow_co2_used:ratio > 1
        labels:
          severity: critical
        annotations:
          summary: '{{ or $labels.tenant "The cluster" }} is over its monthly CO2 budget, at {{ humanizePercentage $value }}.'
          runbook: docs/runbook.md#greenflowbudgetexceeded
      # The long window keeps one busy day from firing it. The short one ends it soon after the work stops.
      - alert: GreenFlowBudgetOnCourseToExceed
        expr: |
          budget:greenflow_co2_projected:ratio3d > 1
          and budget:greenflow_co2_projected:ratio1d > 1
          and budget:greenflow_co2_used:ratio <= 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.tenant "The cluster" }} is on course to exceed its CO2 budget before the month ends.'
          runbook: docs/runbook.md#greenflowbudgetoncoursetoexceed
      # Hardware caps power at a few times its average, so the factor of 14 that error budgets use would never fire.
      - alert: GreenFlowBudgetFastBurn
        expr: budget:greenflow_co2_burn:ratio6h > 3 and budget:greenflow_co2_burn:ratio5m > 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.tenant "The cluster" }} is emitting CO2 more than 3 times as fast as its budget allows.'
          runbook: docs/runbook.md#greenflowbudgetfastburn

  - name: greenflow-health-alerts
    rules:
      # Pods found by their annotations share one job, and are told apart by their copied pod label.
      - alert: GreenFlowExporterDown
        expr: |
          max by (cluster, node, instance) (up{job=~".*greenflow.*"} or up{app_kubernetes_io_name="greenflow"}) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The exporter on {{ or $labels.node $labels.instance }} cannot be scraped.
          runbook: docs/runbook.md#greenflowexporterdown
      - alert: GreenFlowNotBooking
        expr: count by (cluster) (greenflow_start_time_seconds{node=""}) or absent(greenflow_start_time_seconds)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: CO2 is missing from the month's totals, because no exporter is scraped or some have no node label.
          runbook: docs/runbook.md#greenflownotbooking
      - alert: GreenFlowSourceDown
        expr: max by (cluster, node, source) (greenflow_source_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The source {{ $labels.source }} on {{ $labels.node }} gives no readings.
          runbook: docs/runbook.md#greenflowsourcedown
      - alert: GreenFlowGpuHeldButIdle
        expr: |
          count by (cluster, node, tenant, workload) (
            greenflow_workload_device_share_ratio{component!="cpu"} > 0
            and on (cluster, node, component, device)
            avg_over_time(greenflow_device_utilization_ratio{component!="cpu"}[10m]) < 0.05)
        for: 30m
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.tenant }}/{{ $labels.workload }} holds {{ $value }} idle accelerator(s) on {{ $labels.node }}.'
          runbook: docs/runbook.md#greenflowgpuheldbutidle
      # With no worker at all the experiment has ended. "_other" is many experiments, so its counts mean nothing.
      - alert: GreenFlowWorkerMissing
        expr: |
          max by (cluster, tenant, experiment) (greenflow_experiment_workers_expected{experiment!="_other"})
          - (sum by (cluster, tenant, experiment) (
              max by (cluster, node, tenant, experiment) (greenflow_experiment_workers)) > 0) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tenant }}/{{ $labels.experiment }} is missing {{ $value }} worker(s).'
          runbook: docs/runbook.md#greenflowworkermissing
      - alert: GreenFlowFlopsUncounted
        expr: sum by (cluster, tenant, op) (rate(greenflow_tenant_uncounted_ops_total[10m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.tenant }} keeps running {{ $labels.op }}, whose FLOPs are not counted.'
          runbook: docs/runbook.md#greenflowflopsuncounted
