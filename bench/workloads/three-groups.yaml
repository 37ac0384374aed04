description: As 16k, while three groups read the tail
record_bytes: 1000
records_per_batch: 16
connections: 4
in_flight: 5
partitions: 16
groups: 3
group: consumer
targets:
  broker_cpu_s_per_gib: 2
