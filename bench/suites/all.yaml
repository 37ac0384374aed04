description: Every built-in workload
workloads:
  - one-node
  - three-nodes
