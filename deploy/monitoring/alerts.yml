groups:
  - name: orefine
    rules:
      - alert: OrefineBehindSource
        expr: sum without (stage) (orefine_lag_seconds) > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} is over five minutes behind the database"
          description: orefine_lag_seconds shows whether Oracle, the plugins or the sink causes it.

      - alert: OrefineNotAdvancing
        expr: changes(orefine_complete_scn[15m]) == 0 and orefine_complete_scn offset 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} has not moved its checkpoint for 15 minutes"
          description: The checkpoint moves even while the captured tables are idle. The log names what is being retried.

      - alert: OrefineStalled
        expr: orefine_stall_seconds > 120
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} has been waiting out a fault for over two minutes"
          description: orefine status names the database, broker, registry or plugin's service that it waits for.

      - alert: OrefineLogRetentionAtRisk
        # Young logs are left out, since a new database keeps no log much older than the one in use.
        expr: orefine_needed_log_age_seconds > 0.75 * orefine_kept_log_age_seconds and orefine_needed_log_age_seconds > 3600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} needs a log that may soon be purged"
          description: Keep archived logs longer, and end the transaction that orefine_oldest_open_scn points to.

      - alert: OrefineTriggerLogGrowing
        expr: orefine_trigger_log_rows > 1000000
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} has left over a million entries in its triggers' logs"
          description: A log that cannot grow fails the application's writes. Let the pipeline catch up, or add space.

      - alert: OrefineTriggerLogUnwatched
        # The logs go on growing while the pipeline is down, when nothing reports their size.
        expr: max by (pipeline) (max_over_time(orefine_trigger_log_rows[1d])) unless on (pipeline) orefine_trigger_log_rows
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} is down, and nothing purges its triggers' logs"
          description: Start the pipeline, or remove its triggers with the SQL that orefine check prints.

      - alert: OrefineTableQuarantined
        expr: orefine_quarantined_tables > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} leaves out a table after a fault"
          description: The ops topic names the table. Fix the fault, then run orefine snapshot on it.
