# Budgets without Helm, in grams of CO2 per calendar month (UTC). Replace the [] with rules such as these:
#
#     - record: greenflow_budget_co2_grams
#       labels: {tenant: "user:alice"}
#       expr: vector(20000)
#     - record: greenflow_cluster_budget_co2_grams
#       expr: vector(100000)
groups:
  - name: greenflow-budget-values
    rules: []
