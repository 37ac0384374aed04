description: As 16k, with every batch synced before its reply
record_bytes: 1000
records_per_batch: 16
connections: 16
in_flight: 5
partitions: 64
topic_settings:
  flush.messages: 1
targets:
  broker_cpu_s_per_gib: 4
limits:
  cpu_over_bare_loop: 1
