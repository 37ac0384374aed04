description: kafka-consumer-perf-test with its defaults and records of 1 KiB
kind: fetch
driver: perf-tools
record_bytes: 1024
records_per_batch: 15
connections: 4
in_flight: 5
partitions: 16
