description: Three replicas; kill -9 of a leader that is the active controller
kind: failover-controller
record_bytes: 1000
connections: 3
in_flight: 5
partitions: 3
rate: 60
idempotent: true
replicas: 3
topic_settings:
  min.insync.replicas: 2
targets:
  resume_ms: 10
