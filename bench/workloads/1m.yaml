description: One batch of 1000 × 1000 B a request
record_bytes: 1000
records_per_batch: 1000
connections: 4
in_flight: 5
partitions: 16
targets:
  broker_cpu_s_per_gib: 2.5
limits:
  cpu_over_bare_loop: 1
