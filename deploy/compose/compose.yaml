# Not run: these containers have never been started. See docs/deployment.md.
# For trying orefine on one machine. The passwords are public, so every port is bound to loopback.
name: orefine

services:
  oracle:
    image: gvenzl/oracle-free:23
    environment:
      ORACLE_PASSWORD: example-sys
    ports: ["127.0.0.1:1521:1521"]
    volumes:
      - ./prepare-oracle.sql:/container-entrypoint-initdb.d/prepare-oracle.sql:ro
    healthcheck:
      # The image's own check passes before the script has run; this account is the last thing that it makes.
      test: ["CMD-SHELL", "echo exit | sqlplus -L -S 'c##orefine/example-miner@localhost/FREE'"]
      interval: 10s
      start_period: 10m

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:19092", "--list"]
      interval: 10s
      start_period: 2m

  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    depends_on:
      kafka: { condition: service_healthy }
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    ports: ["127.0.0.1:8081:8081"]

  s3:
    image: minio/minio:RELEASE.2025-04-22T22-12-26Z
    # A folder in its data folder is a bucket.
    entrypoint: ["sh", "-c", "mkdir -p /data/lobs && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: example
      MINIO_ROOT_PASSWORD: example-secret
    ports: ["127.0.0.1:9000:9000"]

  orefine:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    depends_on:
      oracle: { condition: service_healthy }
      kafka: { condition: service_healthy }
      registry: { condition: service_started }
      s3: { condition: service_started }
    environment:
      ORACLE_PASSWORD: example-miner
      S3_SECRET: example-secret
    volumes:
      - ./orefine.toml:/etc/orefine/orefine.toml:ro
    ports: ["127.0.0.1:9464:9464"]
    restart: on-failure:5
    stop_grace_period: 30s
