description: Replication and failover
workloads:
  - replicated
  - replicated-half-peak
  - replicated-latency
  - failover
  - failover-controller
