description: As 16k, over TLS
tls: true
record_bytes: 1000
records_per_batch: 16
connections: 4
in_flight: 5
partitions: 16
targets:
  broker_cpu_s_per_gib: 2
