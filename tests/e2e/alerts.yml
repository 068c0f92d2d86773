# Cases for `promtool test rules`: in each, pipeline "ill" or "down" must fire and pipeline "well" must not.
rule_files:
  - ../../deploy/monitoring/alerts.yml
tests:
  - interval: 1m
    input_series:
      - { series: 'orefine_lag_seconds{pipeline="ill",stage="oracle"}', values: 200+0x20 }
      - { series: 'orefine_lag_seconds{pipeline="ill",stage="sink"}', values: 200+0x20 }
      - { series: 'orefine_lag_seconds{pipeline="well",stage="oracle"}', values: 200+0x20 }
      - { series: 'orefine_complete_scn{pipeline="ill"}', values: 7+0x20 }
      - { series: 'orefine_complete_scn{pipeline="well"}', values: 7+1x20 }
      - { series: 'orefine_needed_log_age_seconds{pipeline="ill"}', values: 80000+0x20 }
      - { series: 'orefine_kept_log_age_seconds{pipeline="ill"}', values: 86400+0x20 }
      - { series: 'orefine_needed_log_age_seconds{pipeline="well"}', values: 8000+0x20 }
      - { series: 'orefine_kept_log_age_seconds{pipeline="well"}', values: 86400+0x20 }
      - { series: 'orefine_quarantined_tables{pipeline="ill"}', values: 1+0x20 }
      - { series: 'orefine_quarantined_tables{pipeline="well"}', values: 0+0x20 }
      - { series: 'orefine_stall_seconds{pipeline="ill"}', values: 0+60x20 }
      - { series: 'orefine_stall_seconds{pipeline="well"}', values: 10+0x20 }
      - { series: 'orefine_trigger_log_rows{pipeline="ill"}', values: 2000000+0x20 }
      - { series: 'orefine_trigger_log_rows{pipeline="well"}', values: 10+0x20 }
      - { series: 'orefine_trigger_log_rows{pipeline="down"}', values: 10+0x3 }
    promql_expr_test:
      - expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - { labels: '{alertname="OrefineBehindSource",pipeline="ill"}', value: 1 }
          - { labels: '{alertname="OrefineNotAdvancing",pipeline="ill"}', value: 1 }
          - { labels: '{alertname="OrefineTriggerLogGrowing",pipeline="ill"}', value: 1 }
          - { labels: '{alertname="OrefineTriggerLogUnwatched",pipeline="down"}', value: 1 }
          - { labels: '{alertname="OrefineStalled",pipeline="ill"}', value: 1 }
          - { labels: '{alertname="OrefineLogRetentionAtRisk",pipeline="ill"}', value: 1 }
          - { labels: '{alertname="OrefineTableQuarantined",pipeline="ill"}', value: 1 }
