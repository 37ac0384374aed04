description: kafka-consumer-perf-test with its defaults and records of 1 KiB
kind: fetch
driver: perf-tools
record_bytes: 1024
partitions: 16
