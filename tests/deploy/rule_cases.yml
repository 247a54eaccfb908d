rule_files: [../../deploy/monitoring/rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy site with a standby that answers, one that does not, and a failover after 10 minutes
    interval: 1m
    input_series:
      - {series: 'up{job="corral", instance="a"}', values: 1x9 0x60}
      - {series: 'up{job="corral", instance="b"}', values: 1x70}
      - {series: 'up{job="corral", instance="c"}', values: 0x70}
      - {series: 'up{job="node", instance="a"}', values: 1x70}
      - {series: 'corral_leader{job="corral", instance="a"}', values: 1x9 stale}
      - {series: 'corral_leader{job="corral", instance="b"}', values: 0x10 1x59}
      - {series: 'corral_commits_failing{job="corral", instance="b"}', values: _x11 0x59}
      - {series: 'corral_commit_failures_total{job="corral", instance="b"}', values: _x11 0x5 1x53}
      - {series: 'corral_loop_round_age_seconds{job="corral", instance="b"}', values: _x11 0.2x59}
      - {series: 'corral_loop_plan_seconds_sum{job="corral", instance="b"}', values: _x11 0+3x59}
      - {series: 'corral_loop_commit_seconds_bucket{job="corral", instance="b", le="0.01"}', values: _x11 0+100x59}
      - {series: 'corral_loop_commit_seconds_bucket{job="corral", instance="b", le="+Inf"}', values: _x11 0+101x59}
      - {series: 'corral_token_expiry_timestamp_seconds{job="corral", instance="b"}', values: _x11 9000000x59}
      - {series: 'corral_node_state{job="corral", instance="b", node="n", state="down"}', values: _x11 1x2 0x56}
      - {series: 'corral_node_state{job="corral", instance="b", node="m", state="drained"}', values: _x11 1x59}
      - {series: 'corral_cluster_reachable{job="corral", instance="b"}', values: _x11 0x2 1x56}
      - {series: 'corral_alerts{job="corral", instance="b", kind="idle"}', values: _x11 3x59}
      - {series: 'corral_tasks_ended_total{job="corral", instance="b", cause="exited"}', values: _x11 0+9x59}
      - {series: 'corral_queue_longest_wait_seconds{job="corral", instance="b", queue="q"}', values: _x11 0+60x59}
      - {series: 'corral_node_idle_gpus{job="corral", node="n"}', values: 4x70}
      - {series: 'corral_node_allocated_gpus{job="corral", node="n"}', values: 4x70}
      - {series: 'corral_queue_pending_gpus{job="corral", queue="q"}', values: 0x70}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 70m, exp_samples: []}

  - name: only standbys are left at one site of two
    interval: 1m
    input_series:
      - {series: 'up{job="corral-east", instance="a"}', values: 1x9}
      - {series: 'corral_leader{job="corral-east", instance="a"}', values: 0x9}
      - {series: 'up{job="corral-west", instance="b"}', values: 1x9}
      - {series: 'corral_leader{job="corral-west", instance="b"}', values: 1x9}
    promql_expr_test:
      - expr: group by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="CorralHasNoLeader", job="corral-east"}', value: 1}]

  - name: everything is wrong with a leader
    interval: 1m
    input_series:
      - {series: 'corral_commits_failing{job="corral"}', values: 1x70}
      - {series: 'corral_commit_failures_total{job="corral"}', values: 0+60x70}
      - {series: 'corral_loop_round_age_seconds{job="corral"}', values: 0+60x70}
      - {series: 'corral_loop_plan_seconds_sum{job="corral"}', values: 0+45x70}
      - {series: 'corral_loop_commit_seconds_bucket{job="corral", le="1.0"}', values: 0+5x70}
      - {series: 'corral_loop_commit_seconds_bucket{job="corral", le="2.5"}', values: 0+10x70}
      - {series: 'corral_loop_commit_seconds_bucket{job="corral", le="+Inf"}', values: 0+10x70}
      - {series: 'corral_token_expiry_timestamp_seconds{job="corral"}', values: 86400x70}
      - {series: 'corral_node_state{job="corral", node="n", state="down"}', values: 1x70}
      - {series: 'corral_node_state{job="corral", node="m", state="overloaded"}', values: 1x70}
      - {series: 'corral_cluster_reachable{job="corral"}', values: 0x70}
      - {series: 'corral_alerts{job="corral", kind="gpu"}', values: 1x70}
      - {series: 'corral_tasks_ended_total{job="corral", cause="lost"}', values: 0+1x70}
      - {series: 'corral_queue_longest_wait_seconds{job="corral", queue="q"}', values: 259200x70}
      - {series: 'corral_node_idle_gpus{job="corral", node="n"}', values: 2x70}
      - {series: 'corral_node_allocated_gpus{job="corral", node="n"}', values: 4x70}
      - {series: 'corral_queue_pending_gpus{job="corral", queue="q"}', values: 8x70}
    promql_expr_test:
      - expr: group by (alertname, node, kind) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="CorralCannotCommit"}', value: 1}
          - {labels: '{alertname="CorralLoopIsStuck"}', value: 1}
          - {labels: '{alertname="CorralCommitsAreSlow"}', value: 1}
          - {labels: '{alertname="CorralPlanningIsSlow"}', value: 1}
          - {labels: '{alertname="CorralScrapeTokenExpires"}', value: 1}
          - {labels: '{alertname="CorralCannotReachCluster"}', value: 1}
          - {labels: '{alertname="CorralNodeIsDown", node="n"}', value: 1}
          - {labels: '{alertname="CorralNodeIsOverloaded", node="m"}', value: 1}
          - {labels: '{alertname="CorralHasOpenAlerts", kind="gpu"}', value: 1}
          - {labels: '{alertname="CorralLosesTasks"}', value: 1}
          - {labels: '{alertname="CorralJobsWaitLong"}', value: 1}
          - {labels: '{alertname="CorralGpusIdleWhileJobsWait"}', value: 1}
    alert_rule_test:
      - alertname: CorralJobsWaitLong
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: corral, queue: q, severity: info}
            exp_annotations:
              summary: A job in queue q has been pending for 3d 0h 0m 0s
              description: "More: corral ls --state pending, and corral why JOB"

  - name: a new leader finds 9 tasks lost, an old one has had as many in its life, and a quiet one fails one commit
    interval: 1m
    input_series:
      - {series: 'corral_tasks_ended_total{job="corral-new", instance="a", cause="lost"}', values: _x40 9x60}
      - {series: 'process_start_time_seconds{job="corral-new", instance="a"}', values: _x40 2390x60}
      - {series: 'corral_tasks_ended_total{job="corral-old", instance="b", cause="lost"}', values: 9x100}
      - {series: 'process_start_time_seconds{job="corral-old", instance="b"}', values: -9000x100}
      - {series: 'corral_commits_failing{job="corral-old"}', values: 0x39 1x60}
      - {series: 'corral_commit_failures_total{job="corral-old"}', values: 0x39 1x60}
    promql_expr_test:
      - expr: group by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 42m
        exp_samples: [{labels: '{alertname="CorralLosesTasks", job="corral-new"}', value: 1}]
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 75m, exp_samples: []}
