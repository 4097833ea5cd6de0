# Power, energy, CO2, FLOP/s and efficiency by tenant, experiment and cluster. docs/rules.md lists every name.
groups:
  - name: greenflow-tenants
    rules:
      - record: tenant:greenflow_power_watts:rate5m
        expr: sum by (cluster, tenant) (rate(greenflow_tenant_energy_joules_total[5m]))
      # Summed from the recorded power, so that it does not read an hour of every node's counters.
      - record: tenant:greenflow_energy_joules:increase1h
        expr: |
          sum_over_time(tenant:greenflow_power_watts:rate5m[1h:1m]) * 3600 / scalar(count_over_time(vector(1)[1h:1m]))
      - record: tenant:greenflow_co2_grams:rate5m
        expr: sum by (cluster, tenant) (rate(greenflow_tenant_co2_grams_total[5m]))
      - record: tenant:greenflow_flops:rate5m
        expr: sum by (cluster, tenant) (rate(greenflow_tenant_flops_total{op_class="matrix"}[5m]))
      - record: tenant:greenflow_flops_per_joule:ratio5m
        expr: tenant:greenflow_flops:rate5m / (tenant:greenflow_power_watts:rate5m > 0)

      - record: cluster_source:greenflow_power_watts:rate5m
        expr: sum by (cluster, component, source) (rate(greenflow_device_energy_joules_total[5m]))
      - record: cluster:greenflow_power_watts:rate5m
        expr: sum by (cluster) (cluster_source:greenflow_power_watts:rate5m)
      - record: cluster:greenflow_energy_joules:increase1h
        expr: |
          sum_over_time(cluster:greenflow_power_watts:rate5m[1h:1m]) * 3600 / scalar(count_over_time(vector(1)[1h:1m]))
      - record: cluster:greenflow_co2_grams:rate5m
        expr: sum by (cluster) (rate(greenflow_node_co2_grams_total[5m]))
      - record: cluster:greenflow_flops:rate5m
        expr: sum by (cluster) (tenant:greenflow_flops:rate5m)
      - record: cluster:greenflow_flops_per_joule:ratio5m
        expr: cluster:greenflow_flops:rate5m / (cluster:greenflow_power_watts:rate5m > 0)
      - record: cluster:greenflow_idle_power_watts:rate5m
        expr: sum by (cluster) (rate(greenflow_node_idle_energy_joules_total[5m]))
      - record: cluster:greenflow_unattributed_power_watts:rate5m
        expr: sum by (cluster) (rate(greenflow_node_unattributed_energy_joules_total[5m]))

      # Shared across the cluster and not node by node, so that the idle of an empty node is shared out too.
      - record: tenant:greenflow_idle_power_watts:rate5m
        expr: |
          tenant:greenflow_power_watts:rate5m
            / on (cluster) group_left () (sum by (cluster) (tenant:greenflow_power_watts:rate5m) > 0)
            * on (cluster) group_left () cluster:greenflow_idle_power_watts:rate5m

  - name: greenflow-experiments
    rules:
      - record: experiment:greenflow_power_watts:rate5m
        expr: sum by (cluster, tenant, experiment) (rate(greenflow_experiment_energy_joules_total[5m]))
      - record: experiment:greenflow_energy_joules:increase1h
        expr: |
          sum_over_time(experiment:greenflow_power_watts:rate5m[1h:1m]) * 3600
            / scalar(count_over_time(vector(1)[1h:1m]))
      - record: experiment:greenflow_co2_grams:rate5m
        expr: sum by (cluster, tenant, experiment) (rate(greenflow_experiment_co2_grams_total[5m]))
      - record: experiment_precision:greenflow_flops:rate5m
        expr: |
          sum by (cluster, tenant, experiment, precision) (
            rate(greenflow_experiment_flops_total{op_class="matrix"}[5m]))
      - record: experiment:greenflow_flops:rate5m
        expr: sum without (precision) (experiment_precision:greenflow_flops:rate5m)
      - record: experiment:greenflow_flops_per_joule:ratio5m
        expr: experiment:greenflow_flops:rate5m / (experiment:greenflow_power_watts:rate5m > 0)

      # Utilisation is the work done between two scrapes, over what the devices could have done between the same two.
      # rate() extrapolates, and gives a young experiment over 100%. These counters never reset, so max - min will do.
      - record: internal:greenflow_flops:increase5m
        expr: |
          sum by (cluster, tenant, experiment, precision) (
            max_over_time(greenflow_experiment_flops_total{op_class="matrix"}[5m:15s])
            - min_over_time(greenflow_experiment_flops_total{op_class="matrix"}[5m:15s]))
      - record: internal:greenflow_device_seconds:increase5m
        expr: |
          sum by (cluster, node, tenant, experiment, component, device) (
            avg_over_time(greenflow_experiment_device_share_ratio[5m:15s]) * (
              max_over_time(timestamp(greenflow_experiment_device_share_ratio)[5m:15s])
              - min_over_time(timestamp(greenflow_experiment_device_share_ratio)[5m:15s]))
          ) > 0 and on (cluster, tenant, experiment) internal:greenflow_flops:increase5m
      # An experiment's accelerators, or its CPUs if it has none.
      - record: internal:greenflow_device_seconds:held5m
        expr: |
          internal:greenflow_device_seconds:increase5m{component!="cpu"}
          or internal:greenflow_device_seconds:increase5m
            unless on (cluster, tenant, experiment) internal:greenflow_device_seconds:increase5m{component!="cpu"}
      # PromQL has no many-to-many join, so each device is first copied once per precision in use.
      - record: internal:greenflow_device_seconds:by_precision
        expr: |
          (    label_replace(internal:greenflow_device_seconds:held5m, "precision", "fp64", "", "")
            or label_replace(internal:greenflow_device_seconds:held5m, "precision", "fp32", "", "")
            or label_replace(internal:greenflow_device_seconds:held5m, "precision", "tf32", "", "")
            or label_replace(internal:greenflow_device_seconds:held5m, "precision", "bf16", "", "")
            or label_replace(internal:greenflow_device_seconds:held5m, "precision", "fp16", "", "")
            or label_replace(internal:greenflow_device_seconds:held5m, "precision", "fp8", "", "")
            or label_replace(internal:greenflow_device_seconds:held5m, "precision", "fp4", "", "")
          ) and on (cluster, tenant, experiment, precision) internal:greenflow_flops:increase5m
      # Whatever has no known peak adds NaN, which removes the whole sum: a part of it would give a wrong figure.
      - record: internal:greenflow_peak_flops:increase5m
        expr: |
          sum by (cluster, tenant, experiment, precision) (
            internal:greenflow_device_seconds:by_precision
              * on (cluster, node, component, device, precision) group_left ()
              max by (cluster, node, component, device, precision) (
                last_over_time(greenflow_device_peak_flops_per_second[6m]))
            or internal:greenflow_device_seconds:by_precision * NaN
          ) > 0
      - record: experiment:greenflow_hfu:ratio5m
        expr: |
          sum without (precision) (
            internal:greenflow_flops:increase5m / internal:greenflow_peak_flops:increase5m
            or (internal:greenflow_flops:increase5m > 0) * NaN
          ) >= 0
      - record: experiment:greenflow_mfu:ratio5m
        expr: |
          clamp_min(experiment:greenflow_hfu:ratio5m - sum without (precision) (
            sum by (cluster, tenant, experiment, precision) (
              max_over_time(greenflow_experiment_recomputed_flops_total[5m:15s])
              - min_over_time(greenflow_experiment_recomputed_flops_total[5m:15s])
            ) / internal:greenflow_peak_flops:increase5m), 0)
          or experiment:greenflow_hfu:ratio5m
      - record: experiment:greenflow_bandwidth_used:ratio5m
        expr: |
          sum by (cluster, tenant, experiment) (
            max_over_time(greenflow_experiment_moved_bytes_total[5m:15s])
            - min_over_time(greenflow_experiment_moved_bytes_total[5m:15s]))
          / (sum by (cluster, tenant, experiment) (
              internal:greenflow_device_seconds:held5m
                * on (cluster, node, component, device) group_left ()
                max by (cluster, node, component, device) (
                  last_over_time(greenflow_device_peak_bandwidth_bytes_per_second[6m]))
              or internal:greenflow_device_seconds:held5m * NaN) > 0)
