# Prometheus alerting rules. Every replica reports the same gauges, hence `max`.
groups:
  - name: ugprompt
    rules:
      - alert: UgpromptDeploymentDrifted
        expr: max by (deployment) (ugprompt_deployment_drift) > 0.25
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Traffic of {{ $labels.deployment }} has left the data its prompt was fitted on."
          description: Adapt again on recent graphs, read the report, then promote the new prompt.

      - alert: UgpromptQueueHasNoWorker
        expr: |
          max by (queue) (ugprompt_jobs{status="queued"}) > 0
          unless max by (queue) (ugprompt_jobs{status="running"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Jobs wait on the {{ $labels.queue }} queue, and none is running."

      - alert: UgpromptDatabaseDown
        expr: ugprompt_database_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The database does not answer, so revoked keys and new prompts go unnoticed.

      - alert: UgpromptRequestsFail
        expr: |
          sum(rate(ugprompt_request_seconds_count{status=~"5.."}[5m]))
          / sum(rate(ugprompt_request_seconds_count[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: More than 1% of requests end in a server error.
