description: As half-peak, with three replicas
record_bytes: 1000
records_per_batch: 16
connections: 12
in_flight: 5
partitions: 18
rate: 50%
groups: 1
replicas: 3
topic_settings:
  min.insync.replicas: 2
targets:
  end_to_end_p99_ms: 10
  end_to_end_p999_ms: 10
