description: As fetch, over TLS
kind: fetch
tls: true
record_bytes: 1000
records_per_batch: 16
connections: 4
in_flight: 5
partitions: 8
targets:
  broker_cpu_s_per_gib: 2
