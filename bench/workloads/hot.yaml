description: As 16k, from 32 connections to one partition
record_bytes: 1000
records_per_batch: 16
connections: 32
in_flight: 5
partitions: 1
targets:
  broker_cpu_s_per_gib: 2
