# The thresholds are a start; docs/monitoring.md explains the metrics.
groups:
  - name: corelane
    rules:
      - alert: CorelaneNodeDown
        expr: up{job=~"corelane.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: CorelaneNodeNotReady
        expr: corelane_node_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not serve; /health/ready says why."

      - alert: CorelaneNoActiveController
        expr: sum by (job) (corelane_quorum_is_active_controller) != 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster lacks its one active controller, so no leader can change."

      - alert: CorelaneVoterMissing
        expr: >-
          corelane_quorum_voters_connected < corelane_quorum_voters
          and corelane_quorum_is_active_controller == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The active controller {{ $labels.instance }} cannot reach every voter."

      - alert: CorelaneBrokerFenced
        expr: max by (job) (corelane_cluster_brokers{state="fenced"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A registered broker is down; start it, or unregister it if it is gone for good."

      - alert: CorelaneLeaderlessPartitions
        expr: max by (job) (corelane_cluster_leaderless_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions can be neither read nor written; see kafka-topics --describe --unavailable-partitions."

      - alert: CorelaneUnderMinIsr
        expr: corelane_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} leads partitions that refuse acks=all."

      - alert: CorelaneUnderReplicated
        expr: corelane_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leads partitions with a replica that is not in sync."

      - alert: CorelaneUncleanElection
        expr: increase(corelane_unclean_leader_elections_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} took over a partition and may lack committed records."

      - alert: CorelaneReplicasOnBadDisk
        expr: corelane_offline_replicas + corelane_unwritable_replicas > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has replicas that it cannot open or write; its log names the folder."

      - alert: CorelaneDiskRefusesRecords
        expr: corelane_disk_takes_records == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} is full or has failed."

      - alert: CorelaneDiskAlmostFull
        expr: corelane_disk_free_bytes / corelane_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} is over 90% full."

      - alert: CorelaneCoreStuck
        expr: corelane_core_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} does not answer."

      - alert: CorelaneCoreSaturated
        expr: rate(corelane_core_busy_seconds_total[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} is over 90% busy; corelane top shows with what."

      - alert: CorelaneCoreStalls
        expr: increase(corelane_core_stalls_total[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} keeps stalling; its log says what was running."

      - alert: CorelaneCoreMemorySpent
        expr: corelane_core_memory_used_bytes / corelane_core_memory_limit_bytes > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} is short of memory for requests; see core.memory.bytes."

      - alert: CorelaneSlowProduce
        expr: >-
          histogram_quantile(0.99,
          rate(corelane_request_duration_seconds_bucket{api="Produce"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One produce in a hundred takes {{ $labels.instance }} over half a second."

      - alert: CorelaneConsumerFallingBehind
        expr: corelane_group_lag_records > 10000 and deriv(corelane_group_lag_records[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} keeps falling behind on {{ $labels.topic }}."

      - alert: CorelaneTableNearItsCap
        expr: corelane_table_fill_ratio > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Clients are filling the table of {{ $labels.table }} on {{ $labels.instance }}."

      - alert: CorelaneCleanerFailing
        expr: sum without (core) (corelane_core_uncleanable_partitions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot compact a partition; its log says which."

      - alert: CorelaneFilesRunningOut
        expr: process_open_fds{job=~"corelane.*"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} nears its limit on open files."

      - alert: CorelaneConnectionsRefused
        expr: increase(corelane_connections_refused_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns connections away; its log names the limit."

      - alert: CorelaneLoginsFailing
        expr: >-
          rate(corelane_logins_failed_total[5m])
          + rate(corelane_tls_handshakes_failed_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over one login or TLS handshake a second fails on {{ $labels.instance }}."

      - alert: CorelaneLogLinesDropped
        expr: increase(corelane_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost lines of its log or audit log."
