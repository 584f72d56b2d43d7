# The health of the pipeline itself. Scrape every server's /metrics as the job `tracelake`, with a token for `figures`.
# Alerts about the agents are tracelake's own: see docs/alerts.md.
groups:
  - name: tracelake
    rules:
      - alert: TracelakeDown
        expr: up{job="tracelake"} == 0 or absent(up{job="tracelake"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A server cannot be scraped. Check that it runs, and that Prometheus has the token.
      - alert: TracelakeStoreDown
        expr: tracelake_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The lake's storage takes no writes. Records wait in Kafka until its retention ends.
      - alert: TracelakeNotReady
        expr: tracelake_ready == 0 and tracelake_store_up == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Records are not being stored or tasks refreshed. The server's /readyz says why.
      - alert: TracelakeNoRefresher
        expr: max by (job) (tracelake_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No server refreshes the lake, so every figure stands still. Start one with the role refresh.
      - alert: TracelakeNoSchedules
        expr: max by (job) (tracelake_schedules_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No server checks alerts or sends reports. Start one with the role schedules.
      - alert: TracelakeLagging
        expr: max by (job) (tracelake_lag_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Tasks are over two minutes behind what was sent. See the runbook in docs/operations.md.
      - alert: TracelakeRejecting
        expr: >-
          sum by (job) (rate(tracelake_rejects_total[10m]))
          > 0.01 * sum by (job) (rate(tracelake_spans_total[10m]) + rate(tracelake_scores_total[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of records cannot be read. The table rejects holds them, with the reason.
      - alert: TracelakeSlowCommits
        expr: histogram_quantile(0.95, sum by (job, le) (rate(tracelake_commit_seconds_bucket[10m]))) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Commits take over five seconds. The store is slow, or too many servers write to one lake.
      - alert: TracelakeUpkeepFailing
        expr: increase(tracelake_upkeep_failures_total[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: Checkpoints or deletions keep failing, so the lake grows. The server's log gives the cause.
