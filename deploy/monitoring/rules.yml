# Each rule looks at a site as a whole, by Prometheus' job. So a standby, which has no figures, trips none of them,
# and an alert goes on through a failover.
groups:
  - name: corral-server
    rules:
      - alert: CorralHasNoLeader
        expr: group by (job) (up{job=~"corral.*"}) unless group by (job) (corral_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server of {{ $labels.job }} answers as the leader
          description: Jobs that run go on, and none starts. See the server's log, and the error on Prometheus' page of targets.

      - alert: CorralCannotCommit
        # Two failures or more. After a single one, a quiet site may have no further commit to show that all is well.
        expr: max by (job) (corral_commits_failing) == 1 and sum by (job) (increase(corral_commit_failures_total[5m])) > 1.5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The server cannot write to its database
          description: Submits are refused and nothing starts. The disk may be full, or the database down.

      - alert: CorralLoopIsStuck
        expr: max by (job) (corral_loop_round_age_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: The control loop has been in one round for {{ $value | humanizeDuration }}
          description: It most likely waits for the database or its disk.

      - alert: CorralCommitsAreSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(corral_loop_commit_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One commit in ten takes over {{ $value | humanizeDuration }}
          description: Every submit and start waits for a commit. Look at the database's disk.

      - alert: CorralPlanningIsSlow
        expr: sum by (job) (rate(corral_loop_plan_seconds_sum[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Planning takes {{ $value | humanizePercentage }} of the server's time
          description: The server answers no request meanwhile. Many tiny jobs, or many different sizes that wait, cause this.

      - alert: CorralScrapeTokenExpires
        expr: min by (job) (corral_token_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: Prometheus' token ends in {{ $value | humanizeDuration }}
          description: "Give it a new one: corral token create NAME --metrics"

  - name: corral-cluster
    rules:
      - alert: CorralCannotReachCluster
        expr: max by (job) (corral_cluster_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Kubernetes does not answer the server of {{ $labels.job }}
          description: Jobs that run go on, and none starts. The server's log says why, such as credentials that have ended.

      - alert: CorralNodeIsDown
        expr: max by (job, node) (corral_node_state{state="down"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is down
          description: "More: corral node"

      - alert: CorralNodeIsOverloaded
        expr: max by (job, node) (corral_node_state{state="overloaded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is past a threshold, and its jobs are suspended
          description: "More: corral node"

      - alert: CorralHasOpenAlerts
        expr: max by (job, kind) (corral_alerts{kind!~"idle|cluster"}) > 0 # an idle job is its owner's matter
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Corral has open alerts of the kind {{ $labels.kind }}: {{ $value }}"
          description: "More: corral alerts"

      - alert: CorralLosesTasks
        # A new server counts what it finds lost before its first scrape, which is no increase.
        expr: >
          sum by (job) (increase(corral_tasks_ended_total{cause=~"lost|stalled"}[30m])) > 5
          or sum by (job) (
            corral_tasks_ended_total{cause=~"lost|stalled"} and on (job, instance) time() - process_start_time_seconds < 1800
          ) > 5
        labels: {severity: warning}
        annotations:
          summary: Several tasks were lost or did not come up in the last 30 minutes
          description: The log's task.ended lines name their nodes.

      - alert: CorralJobsWaitLong
        expr: max by (job, queue) (corral_queue_longest_wait_seconds) > 2 * 86400
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A job in queue {{ $labels.queue }} has been pending for {{ $value | humanizeDuration }}
          description: "More: corral ls --state pending, and corral why JOB"

      - alert: CorralGpusIdleWhileJobsWait
        expr: >
          sum by (job) (corral_node_idle_gpus) / sum by (job) (corral_node_allocated_gpus) > 0.25
          and sum by (job) (corral_queue_pending_gpus) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the allocated GPUs are idle while jobs wait"
          description: "To find the jobs: corral top | grep idle"
