description: kafka-producer-perf-test with its defaults and records of 1 KiB
driver: perf-tools
record_bytes: 1024
partitions: 16
targets:
  broker_cpu_s_per_gib: 4
