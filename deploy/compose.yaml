# The whole pipeline on one machine: OTLP to a Collector, to Kafka, to tracelake, to S3.
#
#   export TRACELAKE_TOKEN=$(openssl rand -hex 24) S3_SECRET=$(openssl rand -hex 24)
#   docker compose --file deploy/compose.yaml up --build
#
# Send OTLP to localhost:4318 or localhost:4317. The dashboard is at http://localhost:8080.
name: tracelake

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config=/etc/collector.yaml]
    # A new volume belongs to root.
    user: "0"
    cap_drop: [ALL]
    environment:
      KAFKA_BROKERS: kafka:9092
    volumes:
      - ./collector.yaml:/etc/collector.yaml:ro
      - collector:/var/lib/collector
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    depends_on:
      topics:
        condition: service_completed_successfully
    restart: unless-stopped

  kafka:
    image: &kafka apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      retries: 12
    restart: unless-stopped

  topics:
    image: *kafka
    command:
      - sh
      - -ec
      - |
        for topic in otlp_spans otlp_logs; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists \
            --topic "$$topic" --partitions 4 --config max.message.bytes=8388608
        done
    depends_on:
      kafka:
        condition: service_healthy

  s3:
    # The build of MinIO that the tests run against.
    build:
      context: .
      dockerfile_inline: |
        FROM mambaorg/micromamba:2
        USER root
        RUN install --directory --owner mambauser /data /data/traces
        USER mambauser
        RUN micromamba install --yes --name base --channel conda-forge minio-server
    command: [minio, server, /data]
    environment:
      MINIO_ROOT_USER: tracelake
      MINIO_ROOT_PASSWORD: &s3-secret ${S3_SECRET:?set S3_SECRET to a long random text}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/9000"]
      interval: 5s
      retries: 12
    restart: unless-stopped

  tracelake:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, "--listen=0.0.0.0:4318", "--brokers=kafka:9092", "--topic=otlp_spans,otlp_logs"]
    environment:
      TRACELAKE_TOKEN: ${TRACELAKE_TOKEN:?set TRACELAKE_TOKEN to a long random text}
      TRACELAKE_LAKE: s3://traces/lake
      AWS_ENDPOINT_URL: http://s3:9000
      AWS_ALLOW_HTTP: "true"
      AWS_REGION: us-east-1
      AWS_ACCESS_KEY_ID: tracelake
      AWS_SECRET_ACCESS_KEY: *s3-secret
    ports:
      - 127.0.0.1:8080:4318
      - 127.0.0.1:5433:5433
    stop_grace_period: 30s
    depends_on:
      s3:
        condition: service_healthy
      topics:
        condition: service_completed_successfully
    restart: unless-stopped

volumes:
  collector:
  kafka:
  s3:
