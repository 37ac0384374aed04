description: Three replicas; 4 batches of 16 × 1000 B a request
record_bytes: 1000
records_per_batch: 16
batches_per_request: 4
connections: 16
in_flight: 5
partitions: 64
replicas: 3
topic_settings:
  min.insync.replicas: 2
targets:
  broker_cpu_s_per_gib: 7
