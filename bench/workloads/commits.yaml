description: 50 members of groups commit offsets of 8 partitions
kind: commits
connections: 50
partitions: 8
group: consumer
targets:
  broker_cpu_us_per_commit: 3
