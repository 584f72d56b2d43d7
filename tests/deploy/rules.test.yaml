# For `promtool test rules`. Each job is a lake with one fault, but for `tracelake`, which has a standby and is well.
rule_files: [../../deploy/prometheus/rules.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="tracelake", instance="a"}', values: 1+0x30 }
      - { series: 'tracelake_ready{job="tracelake"}', values: 1+0x30 }
      - { series: 'tracelake_store_up{job="tracelake"}', values: 1+0x30 }
      - { series: 'tracelake_leader{job="tracelake", instance="a"}', values: 1+0x30 }
      - { series: 'tracelake_leader{job="tracelake", instance="b"}', values: 0+0x30 }
      - { series: 'tracelake_schedules_leader{job="tracelake", instance="a"}', values: 0+0x30 }
      - { series: 'tracelake_schedules_leader{job="tracelake", instance="b"}', values: 1+0x30 }
      - { series: 'tracelake_lag_seconds{job="tracelake"}', values: 2+0x27 500 500 500 }
      - { series: 'tracelake_spans_total{job="tracelake"}', values: 0+1000x30 }
      - { series: 'tracelake_scores_total{job="tracelake"}', values: 0+0x30 }
      - { series: 'tracelake_rejects_total{job="tracelake"}', values: 0+5x30 }
      - { series: 'tracelake_commit_seconds_bucket{job="tracelake", le="0.64"}', values: 0+60x30 }
      - { series: 'tracelake_commit_seconds_bucket{job="tracelake", le="+Inf"}', values: 0+60x30 }
      - { series: 'tracelake_upkeep_failures_total{job="tracelake"}', values: 0+0x20 1+0x9 }

      - { series: 'tracelake_ready{job="store"}', values: 0+0x30 }
      - { series: 'tracelake_store_up{job="store"}', values: 0+0x30 }
      - { series: 'tracelake_ready{job="broker"}', values: 0+0x30 }
      - { series: 'tracelake_store_up{job="broker"}', values: 1+0x30 }
      - { series: 'tracelake_leader{job="refresh"}', values: 0+0x30 }
      - { series: 'tracelake_schedules_leader{job="schedules"}', values: 0+0x30 }
      - { series: 'tracelake_lag_seconds{job="lag"}', values: 0+30x30 }
      - { series: 'tracelake_spans_total{job="rejects"}', values: 0+0x30 }
      - { series: 'tracelake_scores_total{job="rejects"}', values: 0+0x30 }
      - { series: 'tracelake_rejects_total{job="rejects"}', values: 0+5x30 }
      - { series: 'tracelake_commit_seconds_bucket{job="commits", le="5.12"}', values: 0+0x30 }
      - { series: 'tracelake_commit_seconds_bucket{job="commits", le="10.24"}', values: 0+6x30 }
      - { series: 'tracelake_commit_seconds_bucket{job="commits", le="+Inf"}', values: 0+6x30 }
      - { series: 'tracelake_upkeep_failures_total{job="upkeep"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="TracelakeStoreDown", job="store"}', value: 1 }
          - { labels: '{alertname="TracelakeNotReady", job="broker"}', value: 1 }
          - { labels: '{alertname="TracelakeNoRefresher", job="refresh"}', value: 1 }
          - { labels: '{alertname="TracelakeNoSchedules", job="schedules"}', value: 1 }
          - { labels: '{alertname="TracelakeLagging", job="lag"}', value: 1 }
          - { labels: '{alertname="TracelakeRejecting", job="rejects"}', value: 1 }
          - { labels: '{alertname="TracelakeSlowCommits", job="commits"}', value: 1 }
          - { labels: '{alertname="TracelakeUpkeepFailing", job="upkeep"}', value: 1 }
  - name: nothing is scraped at all
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="TracelakeDown"}', value: 1 }
