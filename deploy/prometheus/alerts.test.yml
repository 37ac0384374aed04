# promtool test rules alerts.test.yml
# In each case the first node or cluster is in trouble, and a second one is not.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="corelane",instance="a"}', values: 0x30}
      - {series: 'up{job="corelane",instance="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: CorelaneNodeDown, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneNodeDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane, instance: a}
            exp_annotations:
              summary: "a does not answer scrapes."

  - interval: 1m
    input_series:
      - {series: 'corelane_node_ready{job="corelane",instance="a"}', values: 0x30}
      - {series: 'corelane_node_ready{job="corelane",instance="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: CorelaneNodeNotReady, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneNodeNotReady
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "a does not serve; /health/ready says why."

  - interval: 1m
    input_series:
      - {series: 'corelane_quorum_is_active_controller{job="corelane",instance="a"}', values: 0x30}
      - {series: 'corelane_quorum_is_active_controller{job="corelane-b",instance="c"}', values: 1x30}
      - {series: 'corelane_quorum_is_active_controller{job="corelane-b",instance="d"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorelaneNoActiveController, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneNoActiveController
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane}
            exp_annotations:
              summary: "The cluster lacks its one active controller, so no leader can change."

  - interval: 1m
    input_series:
      - {series: 'corelane_quorum_voters_connected{job="corelane",instance="a"}', values: 2x30}
      - {series: 'corelane_quorum_voters_connected{job="corelane",instance="b"}', values: 2x30}
      - {series: 'corelane_quorum_voters{job="corelane",instance="a"}', values: 3x30}
      - {series: 'corelane_quorum_voters{job="corelane",instance="b"}', values: 3x30}
      - {series: 'corelane_quorum_is_active_controller{job="corelane",instance="a"}', values: 1x30}
      - {series: 'corelane_quorum_is_active_controller{job="corelane",instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorelaneVoterMissing, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneVoterMissing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "The active controller a cannot reach every voter."

  - interval: 1m
    input_series:
      - {series: 'corelane_cluster_brokers{job="corelane",instance="a",state="fenced"}', values: 1x30}
      - {series: 'corelane_cluster_brokers{job="corelane-b",instance="c",state="active"}', values: 3x30}
    alert_rule_test:
      - {alertname: CorelaneBrokerFenced, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneBrokerFenced
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane}
            exp_annotations:
              summary: "A registered broker is down; start it, or unregister it if it is gone for good."

  - interval: 1m
    input_series:
      - {series: 'corelane_cluster_leaderless_partitions{job="corelane",instance="a"}', values: 2x30}
      - {series: 'corelane_cluster_leaderless_partitions{job="corelane-b",instance="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorelaneLeaderlessPartitions, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneLeaderlessPartitions
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane}
            exp_annotations:
              summary: "Partitions can be neither read nor written; see kafka-topics --describe --unavailable-partitions."

  - interval: 1m
    input_series:
      - {series: 'corelane_under_min_isr_partitions{job="corelane",instance="a"}', values: 1x30}
      - {series: 'corelane_under_min_isr_partitions{job="corelane",instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorelaneUnderMinIsr, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneUnderMinIsr
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane, instance: a}
            exp_annotations:
              summary: "a leads partitions that refuse acks=all."

  - interval: 1m
    input_series:
      - {series: 'corelane_under_replicated_partitions{job="corelane",instance="a"}', values: 4x30}
      - {series: 'corelane_under_replicated_partitions{job="corelane",instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorelaneUnderReplicated, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneUnderReplicated
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "a leads partitions with a replica that is not in sync."

  - interval: 1m
    input_series:
      - {series: 'corelane_unclean_leader_elections_total{job="corelane",instance="a"}', values: 0+1x30}
      - {series: 'corelane_unclean_leader_elections_total{job="corelane",instance="b"}', values: 5+0x30}
    alert_rule_test:
      - {alertname: CorelaneUncleanElection, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneUncleanElection
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane, instance: a}
            exp_annotations:
              summary: "a took over a partition and may lack committed records."

  - interval: 1m
    input_series:
      - {series: 'corelane_offline_replicas{job="corelane",instance="a"}', values: 0x30}
      - {series: 'corelane_offline_replicas{job="corelane",instance="b"}', values: 0x30}
      - {series: 'corelane_unwritable_replicas{job="corelane",instance="a"}', values: 2x30}
      - {series: 'corelane_unwritable_replicas{job="corelane",instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorelaneReplicasOnBadDisk, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneReplicasOnBadDisk
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane, instance: a}
            exp_annotations:
              summary: "a has replicas that it cannot open or write; its log names the folder."

  - interval: 1m
    input_series:
      - {series: 'corelane_disk_takes_records{job="corelane",instance="a",dir="/data"}', values: 0x30}
      - {series: 'corelane_disk_takes_records{job="corelane",instance="b",dir="/data"}', values: 1x30}
    alert_rule_test:
      - {alertname: CorelaneDiskRefusesRecords, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneDiskRefusesRecords
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane, instance: a, dir: /data}
            exp_annotations:
              summary: "/data on a is full or has failed."

  - interval: 1m
    input_series:
      - {series: 'corelane_disk_free_bytes{job="corelane",instance="a",dir="/data"}', values: 5x30}
      - {series: 'corelane_disk_free_bytes{job="corelane",instance="b",dir="/data"}', values: 50x30}
      - {series: 'corelane_disk_size_bytes{job="corelane",instance="a",dir="/data"}', values: 100x30}
      - {series: 'corelane_disk_size_bytes{job="corelane",instance="b",dir="/data"}', values: 100x30}
    alert_rule_test:
      - {alertname: CorelaneDiskAlmostFull, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneDiskAlmostFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a, dir: /data}
            exp_annotations:
              summary: "/data on a is over 90% full."

  - interval: 1m
    input_series:
      - {series: 'corelane_core_up{job="corelane",instance="a",core="0"}', values: 0x30}
      - {series: 'corelane_core_up{job="corelane",instance="b",core="0"}', values: 1x30}
    alert_rule_test:
      - {alertname: CorelaneCoreStuck, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneCoreStuck
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: corelane, instance: a, core: "0"}
            exp_annotations:
              summary: "Core 0 of a does not answer."

  - interval: 1m
    input_series:
      - {series: 'corelane_core_busy_seconds_total{job="corelane",instance="a",core="0"}', values: 0+57x30}
      - {series: 'corelane_core_busy_seconds_total{job="corelane",instance="b",core="0"}', values: 5+48x30}
    alert_rule_test:
      - {alertname: CorelaneCoreSaturated, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneCoreSaturated
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a, core: "0"}
            exp_annotations:
              summary: "Core 0 of a is over 90% busy; corelane top shows with what."

  - interval: 1m
    input_series:
      - {series: 'corelane_core_stalls_total{job="corelane",instance="a",core="0"}', values: 0+5x30}
      - {series: 'corelane_core_stalls_total{job="corelane",instance="b",core="0"}', values: 5+1x30}
    alert_rule_test:
      - {alertname: CorelaneCoreStalls, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneCoreStalls
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a, core: "0"}
            exp_annotations:
              summary: "Core 0 of a keeps stalling; its log says what was running."

  - interval: 1m
    input_series:
      - {series: 'corelane_core_memory_used_bytes{job="corelane",instance="a",core="0"}', values: 75x30}
      - {series: 'corelane_core_memory_used_bytes{job="corelane",instance="b",core="0"}', values: 30x30}
      - {series: 'corelane_core_memory_limit_bytes{job="corelane",instance="a",core="0"}', values: 100x30}
      - {series: 'corelane_core_memory_limit_bytes{job="corelane",instance="b",core="0"}', values: 100x30}
    alert_rule_test:
      - {alertname: CorelaneCoreMemorySpent, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneCoreMemorySpent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a, core: "0"}
            exp_annotations:
              summary: "Core 0 of a is short of memory for requests; see core.memory.bytes."

  - interval: 1m
    input_series:
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="a",api="Produce",le="0.262144"}', values: 0+90x30}
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="b",api="Produce",le="0.262144"}', values: 5+100x30}
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="a",api="Produce",le="0.524288"}', values: 0+90x30}
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="b",api="Produce",le="0.524288"}', values: 5+100x30}
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="a",api="Produce",le="1.048576"}', values: 0+100x30}
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="b",api="Produce",le="1.048576"}', values: 5+100x30}
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="a",api="Produce",le="+Inf"}', values: 0+100x30}
      - {series: 'corelane_request_duration_seconds_bucket{job="corelane",instance="b",api="Produce",le="+Inf"}', values: 5+100x30}
    alert_rule_test:
      - {alertname: CorelaneSlowProduce, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneSlowProduce
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a, api: Produce}
            exp_annotations:
              summary: "One produce in a hundred takes a over half a second."

  - interval: 1m
    input_series:
      - {series: 'corelane_group_lag_records{job="corelane",instance="a",group="g",topic="t"}', values: 20000+500x30}
      - {series: 'corelane_group_lag_records{job="corelane",instance="a",group="h",topic="t"}', values: 90000-500x30}
    alert_rule_test:
      - {alertname: CorelaneConsumerFallingBehind, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneConsumerFallingBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a, group: g, topic: t}
            exp_annotations:
              summary: "Group g keeps falling behind on t."

  - interval: 1m
    input_series:
      - {series: 'corelane_table_fill_ratio{job="corelane",instance="a",table="groups"}', values: 0.8x30}
      - {series: 'corelane_table_fill_ratio{job="corelane",instance="b",table="groups"}', values: 0.2x30}
    alert_rule_test:
      - {alertname: CorelaneTableNearItsCap, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneTableNearItsCap
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a, table: groups}
            exp_annotations:
              summary: "Clients are filling the table of groups on a."

  - interval: 1m
    input_series:
      - {series: 'corelane_core_uncleanable_partitions{job="corelane",instance="a",core="0"}', values: 1x30}
      - {series: 'corelane_core_uncleanable_partitions{job="corelane",instance="b",core="0"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorelaneCleanerFailing, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneCleanerFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "a cannot compact a partition; its log says which."

  - interval: 1m
    input_series:
      - {series: 'process_open_fds{job="corelane",instance="a"}', values: 900x30}
      - {series: 'process_open_fds{job="corelane",instance="b"}', values: 100x30}
      - {series: 'process_max_fds{job="corelane",instance="a"}', values: 1024x30}
      - {series: 'process_max_fds{job="corelane",instance="b"}', values: 1024x30}
    alert_rule_test:
      - {alertname: CorelaneFilesRunningOut, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneFilesRunningOut
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "a nears its limit on open files."

  - interval: 1m
    input_series:
      - {series: 'corelane_connections_refused_total{job="corelane",instance="a"}', values: 0+3x30}
      - {series: 'corelane_connections_refused_total{job="corelane",instance="b"}', values: 5+0x30}
    alert_rule_test:
      - {alertname: CorelaneConnectionsRefused, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneConnectionsRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "a turns connections away; its log names the limit."

  - interval: 1m
    input_series:
      - {series: 'corelane_logins_failed_total{job="corelane",instance="a"}', values: 0+50x30}
      - {series: 'corelane_logins_failed_total{job="corelane",instance="b"}', values: 5+10x30}
      - {series: 'corelane_tls_handshakes_failed_total{job="corelane",instance="a"}', values: 0+50x30}
      - {series: 'corelane_tls_handshakes_failed_total{job="corelane",instance="b"}', values: 5+10x30}
    alert_rule_test:
      - {alertname: CorelaneLoginsFailing, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneLoginsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "Over one login or TLS handshake a second fails on a."

  - interval: 1m
    input_series:
      - {series: 'corelane_log_lines_dropped_total{job="corelane",instance="a"}', values: 0+9x30}
      - {series: 'corelane_log_lines_dropped_total{job="corelane",instance="b"}', values: 5+0x30}
    alert_rule_test:
      - {alertname: CorelaneLogLinesDropped, eval_time: 0m, exp_alerts: []}
      - alertname: CorelaneLogLinesDropped
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: corelane, instance: a}
            exp_annotations:
              summary: "a has lost lines of its log or audit log."
