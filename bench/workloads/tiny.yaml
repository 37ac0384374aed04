description: One record of 100 B a request, on 50 connections
record_bytes: 100
connections: 50
in_flight: 1
partitions: 50
targets:
  broker_cpu_s_per_gib: 6
limits:
  cpu_over_bare_loop: 1
  four_cores_over_one: 1.3
