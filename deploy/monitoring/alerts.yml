# Prometheus alerting rules. They expect the scrape job to be called pg2search.
groups:
  - name: pg2search
    rules:
      - alert: Pg2searchDown
        expr: absent(up{job="pg2search"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No pg2search process answers
          description: Indices are going stale, and PostgreSQL keeps WAL for the slot until a process reads it.

      - alert: Pg2searchNotActive
        expr: max by (job, deployment, database) (pg2search_active) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No process follows {{ $labels.database }}
          description: Each one is standing by or reconnecting. Their logs say which.

      - alert: Pg2searchIndexDown
        expr: min by (job, deployment, database, index) (pg2search_index_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.index }} is not being updated"
          description: "`pg2search status` names the cause."

      - alert: Pg2searchRebuildHeld
        expr: max by (job, deployment, database, index) (pg2search_rebuild_held) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A rebuild of {{ $labels.index }} is held
          description: Run `pg2search promote`, or put the schema file back. `pg2search status` says why it is held.

      - alert: Pg2searchTenantsHeldUp
        expr: max by (job, deployment, database, index) (pg2search_tenants_held_up) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some tenants of {{ $labels.index }} are not being updated
          description: "`pg2search status` names them, and the cause."

      - alert: Pg2searchLagging
        expr: max by (job, deployment, database) (pg2search_lag_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Indices of {{ $labels.database }} are {{ $value | humanizeDuration }} behind
          description: Look for an overloaded engine, or a join column without an index (`pg2search check`).

      - alert: Pg2searchRetainingWal
        expr: max by (job, deployment, database) (pg2search_retained_wal_bytes) > 5 * 1024 ^ 3
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The slot on {{ $labels.database }} retains {{ $value | humanize1024 }}B of WAL
          description: PostgreSQL's disk can fill. Look for an unreachable engine or a long open transaction.

      - alert: Pg2searchRejectedDocuments
        expr: max by (job, deployment, database, index) (pg2search_rejected_documents) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} documents are left out of {{ $labels.index }}"
          description: "`pg2search status` lists their ids and reasons. Each returns when its row is corrected."

      - alert: Pg2searchRestarting
        expr: sum by (job, deployment, database) (increase(pg2search_restarts_total[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: The sync of {{ $labels.database }} keeps starting over
          description: The log gives the error behind each restart.

      - alert: Pg2searchRetrying
        expr: sum by (job, deployment, database) (rate(pg2search_retries_total[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Requests for {{ $labels.database }} keep being retried
          description: A server is overloaded or unreachable.
