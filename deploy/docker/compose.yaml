# Three nodes. Clients on the host use localhost:19092,localhost:29092,localhost:39092.
name: corelane

x-node: &node
  image: corelane
  build: { context: ../.., dockerfile: deploy/docker/Dockerfile }
  # Docker's own profile forbids io_uring, which leaves Corelane with epoll.
  security_opt: ["seccomp=./seccomp.json", "no-new-privileges:true"]
  cap_drop: [ALL]
  read_only: true
  restart: unless-stopped
  stop_grace_period: 5m
  healthcheck:
    test: [CMD, corelane, cluster, status, --timeout, "2"]
    interval: 10s

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@node-1:9093,2@node-2:9093,3@node-3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_LISTENERS: INTERNAL://:9092,CONTROLLER://:9093,HOST://:9094
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2
  # The nodes share the host's CPUs.
  KAFKA_CORE_COUNT: 1

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:19092:9094", "127.0.0.1:19644:9644"]
    volumes: ["data-1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://node-1:9092,HOST://localhost:19092
  node-2:
    <<: *node
    ports: ["127.0.0.1:29092:9094", "127.0.0.1:29644:9644"]
    volumes: ["data-2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://node-2:9092,HOST://localhost:29092
  node-3:
    <<: *node
    ports: ["127.0.0.1:39092:9094", "127.0.0.1:39644:9644"]
    volumes: ["data-3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://node-3:9092,HOST://localhost:39092

volumes:
  data-1:
  data-2:
  data-3:
