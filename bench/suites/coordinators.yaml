description: Groups and transactions
workloads:
  - commits
  - settle
  - transactions
