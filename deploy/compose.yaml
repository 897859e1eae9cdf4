# Three workers and one Kafka broker on this machine:
#
#   export LOCKGATE_TOKEN=$(openssl rand -hex 32)
#   docker compose --file deploy/compose.yaml up --build --detach
name: lockgate

x-worker: &worker
  build: ..
  command: [run, --listen, "0.0.0.0:8083", --bootstrap-servers, "kafka:9092", --group-id, lockgate]
  environment:
    LOCKGATE_TOKEN: ${LOCKGATE_TOKEN:?set it to a long random text}
  depends_on:
    kafka: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 30s

services:
  # A worker's host name is the name that the others call it by.
  worker-1: {<<: *worker, hostname: worker-1, ports: ["127.0.0.1:8083:8083"]}
  worker-2: {<<: *worker, hostname: worker-2, ports: ["127.0.0.1:8084:8083"]}
  worker-3: {<<: *worker, hostname: worker-3, ports: ["127.0.0.1:8085:8083"]}

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s
    restart: unless-stopped

volumes:
  kafka:
