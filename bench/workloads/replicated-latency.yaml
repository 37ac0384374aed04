description: Three replicas; one record of 1000 B, 500 times a second, with a live consumer
record_bytes: 1000
connections: 6
in_flight: 5
partitions: 3
rate: 500
groups: 1
replicas: 3
topic_settings:
  min.insync.replicas: 2
targets:
  reply_p99_ms: 3
