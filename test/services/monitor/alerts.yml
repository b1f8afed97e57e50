# For "promtool test rules": the budget alerts fire in turn, and the others fire under strain.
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
  - interval: 1m
    input_series:
      - { series: 'nodera_rendezvous_displacements_total{table="records"}', values: 0+60x70 }
      - { series: 'nodera_rendezvous_displacements_total{table="namespaces"}', values: 5x70 }
      - { series: nodera_rendezvous_budget_pace_bytes_per_second, values: 140000x70 }
      - { series: 'nodera_rendezvous_waiting_bytes{place="heap"}', values: 50000000x70 }
      - { series: 'nodera_rendezvous_waiting_bytes{place="sockets"}', values: 100000000x70 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="RelayDisplacing"}', value: 1 }
          - { labels: '{alertname="RelayBudgetPaced"}', value: 1 }
          - { labels: '{alertname="RelayBytesWaiting"}', value: 1 }
  - interval: 1m
    input_series:
      - { series: 'nodera_rendezvous_problems{instance="short"}', values: 1x130 }
      - { series: 'nodera_rendezvous_problems{instance="well"}', values: 0x130 }
      - { series: 'nodera_rendezvous_problems{instance="paused"}', values: 1x130 }
      - { series: 'nodera_rendezvous_paused{instance="paused"}', values: 1x130 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 125m
        exp_samples:
          - { labels: '{alertname="RelayNeedsAttention", instance="short"}', value: 1 }
          - { labels: '{alertname="RelayPaused", instance="paused"}', value: 1 }
