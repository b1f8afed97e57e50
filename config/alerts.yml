# Prometheus alert rules. They expect the scrape job to be named nodera-rendezvous.
groups:
  - name: nodera-rendezvous
    rules:
      - alert: RelayDown
        expr: up{job="nodera-rendezvous"} == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The relay does not answer scrapes. See "systemctl status nodera-rendezvous".

      - alert: RelayBudgetLow
        expr: nodera_rendezvous_budget_used_bytes / (nodera_rendezvous_budget_limit_bytes > 0) >= 0.8 < 1
        labels: { severity: warning }
        annotations:
          summary: Over 80% of this month's traffic budget is used.

      - alert: RelayBudgetSpent
        expr: nodera_rendezvous_budget_used_bytes >= (nodera_rendezvous_budget_limit_bytes > 0)
        labels: { severity: critical }
        annotations:
          summary: Nothing is relayed until next month, or until relay_monthly_bytes is raised.

      - alert: RelayStateNotSaved
        expr: nodera_rendezvous_state_save_failing == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The disk is full or read-only, so a restart would lose the latest state.

      - alert: RelayTrackerFailing
        expr: nodera_rendezvous_trackers{state=~"down|refusing"} > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A tracker does not list this relay. The status page gives the cause.

      - alert: RelayFull
        expr: rate(nodera_rendezvous_refusals_total{reason=~"record-limit|namespace-full|namespace-limit|connection-limit|buffer-limit"}[10m]) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Peers are being turned away for lack of room: {{ $labels.reason }}.'

      - alert: RelayDisplacing
        expr: rate(nodera_rendezvous_displacements_total[10m]) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'A table is full, and its heaviest users are losing entries: {{ $labels.table }}.'

      - alert: RelayNeedsAttention
        expr: nodera_rendezvous_problems > 0 unless on (instance) ALERTS{alertname=~"Relay.+", alertname!="RelayNeedsAttention", alertstate="firing"}
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: The relay has a problem that no other alert covers. "admin status" names it, and its cure.

      - alert: RelayBudgetPaced
        expr: nodera_rendezvous_budget_pace_bytes_per_second > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Heavy users are being slowed, so that the budget lasts the month.

      - alert: RelayBytesWaiting
        expr: sum without (place) (nodera_rendezvous_waiting_bytes) > 128 * 1024 * 1024
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over half of the memory for waiting bytes is taken, by peers that read slowly or not at all.

      - alert: RelayPaused
        expr: nodera_rendezvous_paused == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The relay is still paused. "admin resume" ends that.

      - alert: RelayLagging
        expr: nodera_rendezvous_event_loop_lag_seconds{stat="p99"} > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The relay is short of CPU, and circuits feel it.

      - alert: RelayPoolStoreDown
        expr: nodera_rendezvous_pool_store_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: This member serves alone, so calls between members fail.

      - alert: RelayPoolLegsFailing
        expr: rate(nodera_rendezvous_pool_legs_total{outcome="failed"}[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Another member cannot be reached at its pool_route. The log names it.
