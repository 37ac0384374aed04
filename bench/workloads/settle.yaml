description: 200 members join a group, in the classic protocol and in KIP-848
kind: settle
connections: 200
partitions: 400
targets:
  classic_settling_ms: 1
  consumer_settling_ms: 1
