description: 200 transactions a second, each of one record
kind: transactions
record_bytes: 1000
connections: 20
partitions: 4
rate: 200
targets:
  commit_p50_ms: 2
  broker_cpu_us_per_commit: 3
