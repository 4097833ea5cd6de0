# CO2 per calendar month (UTC), and how it stands against the budgets. docs/rules.md explains the method.
#
# The total is carried forward from one evaluation to the next, so it outlives the retention. The rules of the
# first group depend on their order. In them, X[1s] is what this evaluation wrote and "offset 1s" is what earlier ones
# did: if a rule fails, the next one finds nothing, where a plain X would find the last step and book it again.
#
# A series with no tenant label stands for the whole node or cluster, idle included.
groups:
  - name: greenflow-month
    # As slow as it can be while its series stay inside Prometheus's 5-minute lookback.
    interval: 4m
    rules:
      # The value is the time of this evaluation.
      - record: internal:greenflow_calendar:timestamp
        expr: |
          time() * label_replace(
              label_replace(count_values("month", year() * 100 + month()), "which", "this", "", "")
              or label_replace(count_values("month",
                   year(time() - day_of_month() * 86400) * 100 + month(time() - day_of_month() * 86400)),
                 "which", "last", "", ""),
            "month", "$1-$2", "month", "(....)(..)")

      # The last reading of each counter in each run of an exporter. With the run's start as a label no series ever
      # resets, and with the other target labels gone it does not matter how, or how often, a node is scraped.
      # The timestamps are compared so that a counter of the last run is never paired with the start of this one.
      - record: internal:greenflow_co2_grams:reading
        expr: |
          last_over_time((
            max by (cluster, node, started, tenant) (
              ({__name__=~"greenflow_tenant_co2_grams_total|greenflow_node_co2_grams_total", node!=""}
                and timestamp({__name__=~"greenflow_tenant_co2_grams_total|greenflow_node_co2_grams_total"})
                  == ignoring (tenant) group_left () timestamp(greenflow_start_time_seconds))
              * ignoring (tenant, started) group_left (started)
                count_values without () ("started", greenflow_start_time_seconds))
          )[6m:30s])

      # A known series adds its growth. A new one counts in full if its node was already in the books, or if its
      # exporter started since the last evaluation. Any other holds carbon of unknown age, and is only a baseline.
      # So is a run that was just being booked under another cluster label.
      - record: internal:greenflow_co2_grams:step
        expr: |
          sum by (cluster, tenant) (
            (
              clamp_min(last_over_time(internal:greenflow_co2_grams:reading[1s])
                - last_over_time(internal:greenflow_co2_grams:reading[3d] offset 1s), 0)
              or last_over_time(internal:greenflow_co2_grams:reading[1s]) and on (cluster, node) (
                last_over_time(internal:greenflow_co2_grams:reading{tenant=""}[3d] offset 1s)
                or min by (cluster, node) (min_over_time(greenflow_start_time_seconds[11m])) > scalar(
                  max(last_over_time(internal:greenflow_calendar:timestamp[3d] offset 1s)) or vector(time())) - 600)
            ) unless on (cluster, node, started) (
              last_over_time(internal:greenflow_co2_grams:reading{tenant=""}[1s])
              and on (node, started) last_over_time(internal:greenflow_co2_grams:reading{tenant=""}[15m] offset 1s)
              unless last_over_time(internal:greenflow_co2_grams:reading{tenant=""}[15m] offset 1s))
            or last_over_time(internal:greenflow_co2_grams:reading[1s]) * 0)

      # This month's and last month's totals. 14 days is the longest outage that the default retention can bridge.
      - record: internal:greenflow_co2_grams:by_month
        expr: |
          sum by (cluster, tenant, month) (
            last_over_time(internal:greenflow_co2_grams:step[1s]) * on () group_left (month, which)
              last_over_time(internal:greenflow_calendar:timestamp{which="this"}[1s]) ^ 0
            or last_over_time(internal:greenflow_co2_grams:by_month[14d] offset 1s)
              and on (month) last_over_time(internal:greenflow_calendar:timestamp[1s]))

      - record: internal:greenflow_co2_grams:month_to_date
        expr: |
          sum without (month) (internal:greenflow_co2_grams:by_month
            and on (month) last_over_time(internal:greenflow_calendar:timestamp{which="this"}[1s]))
      - record: tenant:greenflow_co2_grams:month_to_date
        expr: internal:greenflow_co2_grams:month_to_date{tenant!=""}
      - record: cluster:greenflow_co2_grams:month_to_date
        expr: internal:greenflow_co2_grams:month_to_date{tenant=""}
      - record: tenant:greenflow_co2_grams:last_month
        expr: |
          internal:greenflow_co2_grams:by_month{tenant!=""}
            and on (month) last_over_time(internal:greenflow_calendar:timestamp{which="last"}[1s])
      - record: cluster:greenflow_co2_grams:last_month
        expr: |
          internal:greenflow_co2_grams:by_month{tenant=""}
            and on (month) last_over_time(internal:greenflow_calendar:timestamp{which="last"}[1s])

  # "sum by (tenant) (X) or X" offers each figure summed over clusters and per cluster. A budget picks one of the
  # two by having a cluster label or not.
  - name: greenflow-budgets
    rules:
      - record: budget:greenflow_co2_grams:limit
        expr: |
          min by (cluster, tenant) (greenflow_budget_co2_grams{tenant!=""})
          or min by (cluster) (greenflow_cluster_budget_co2_grams)
      - record: budget:greenflow_co2_used:ratio
        expr: |
          (sum by (tenant) (internal:greenflow_co2_grams:month_to_date) or internal:greenflow_co2_grams:month_to_date)
            / budget:greenflow_co2_grams:limit
      # A burn rate of 1 spends exactly the budget in one month.
      - record: budget:greenflow_co2_burn:ratio5m
        expr: |
          (sum by (tenant) (tenant:greenflow_co2_grams:rate5m or cluster:greenflow_co2_grams:rate5m)
            or tenant:greenflow_co2_grams:rate5m or cluster:greenflow_co2_grams:rate5m)
            / budget:greenflow_co2_grams:limit * scalar(days_in_month()) * 86400
      - record: budget:greenflow_co2_burn:ratio6h
        expr: |
          (sum by (tenant) (sum_over_time(internal:greenflow_co2_grams:step[6h]))
            or sum_over_time(internal:greenflow_co2_grams:step[6h]))
            / budget:greenflow_co2_grams:limit * scalar(days_in_month()) * 4
      - record: budget:greenflow_co2_projected:ratio1d
        expr: |
          budget:greenflow_co2_used:ratio
          + (sum by (tenant) (sum_over_time(internal:greenflow_co2_grams:step[1d]))
              or sum_over_time(internal:greenflow_co2_grams:step[1d]))
            / budget:greenflow_co2_grams:limit * scalar(days_in_month() - day_of_month() + 1 - time() % 86400 / 86400)
      - record: budget:greenflow_co2_projected:ratio3d
        expr: |
          budget:greenflow_co2_used:ratio
          + (sum by (tenant) (sum_over_time(internal:greenflow_co2_grams:step[3d]))
              or sum_over_time(internal:greenflow_co2_grams:step[3d])) / 3
            / budget:greenflow_co2_grams:limit * scalar(days_in_month() - day_of_month() + 1 - time() % 86400 / 86400)
