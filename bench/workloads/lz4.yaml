description: One batch of 100 JSON events of 500 B a request, compressed with lz4
record_bytes: 500
records_per_batch: 100
connections: 4
in_flight: 5
partitions: 16
compression: lz4
targets:
  broker_cpu_s_per_gib: 2
