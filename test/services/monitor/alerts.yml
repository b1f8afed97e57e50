# For "promtool test rules": the budget alerts fire in turn, and never where there is no budget.
rule_files: [../../../config/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'nodera_rendezvous_budget_used_bytes{instance="capped"}', values: 79 80 100 }
      - { series: 'nodera_rendezvous_budget_limit_bytes{instance="capped"}', values: 100 100 100 }
      - { series: 'nodera_rendezvous_budget_used_bytes{instance="open"}', values: 79 80 100 }
      - { series: 'nodera_rendezvous_budget_limit_bytes{instance="open"}', values: 0 0 0 }
    promql_expr_test:
      - { expr: count by (alertname) (ALERTS), eval_time: 0m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS)
        eval_time: 1m
        exp_samples: [{ labels: '{alertname="RelayBudgetLow"}', value: 1 }]
      - expr: count by (alertname) (ALERTS)
        eval_time: 2m
        exp_samples: [{ labels: '{alertname="RelayBudgetSpent"}', value: 1 }]
