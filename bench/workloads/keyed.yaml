description: 100 batches of 4 × 100 B a request, over 400 partitions
record_bytes: 100
records_per_batch: 4
batches_per_request: 100
connections: 8
in_flight: 5
partitions: 400
targets:
  broker_cpu_s_per_gib: 10
limits:
  cpu_over_bare_loop: 1
  four_cores_over_one: 1.3
