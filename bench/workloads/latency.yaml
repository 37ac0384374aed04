description: One record of 1000 B, 2,000 times a second, with a live consumer
record_bytes: 1000
connections: 1
in_flight: 5
partitions: 1
rate: 2000
groups: 1
targets:
  reply_p99_ms: 4
