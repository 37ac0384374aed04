description: As 16k with a live consumer, at half of the baseline's peak rate
record_bytes: 1000
records_per_batch: 16
connections: 4
in_flight: 5
partitions: 16
rate: 50%
groups: 1
targets:
  end_to_end_p99_ms: 10
  end_to_end_p999_ms: 10
