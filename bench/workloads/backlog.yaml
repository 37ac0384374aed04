description: Paced producers, while a late reader drains a backlog from disk
record_bytes: 1000
records_per_batch: 16
connections: 4
in_flight: 5
partitions: 16
rate: 2000
backlog_mib: 1024
limits:
  backlog_p99_factor: 2
