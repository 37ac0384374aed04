description: All that need one node
workloads:
  - tiny
  - 16k
  - keyed
  - 1m
  - synced
  - lz4
  - zstd
  - hot
  - three-groups
  - fetch
  - java
  - java-fetch
  - latency
  - half-peak
  - backlog
  - coordinators
  - tls-ingest
  - tls-fetch
