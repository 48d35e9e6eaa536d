# A first try: Kafka, ClickHouse and ingestd. In this folder:
#
#   docker compose up --build --detach
#   echo '{"id":1,"name":"hello"}' | docker compose exec -T kafka \
#     /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:9092 --topic events
#   docker compose exec clickhouse clickhouse-client --user millrace --password try-me --query 'SELECT * FROM events'
#   docker compose down --volumes
name: millrace
services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    # Healthy once the topic exists, since ingestd never creates one.
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic events --partitions 4
      interval: 10s
      timeout: 30s
      retries: 12

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_USER: millrace
      CLICKHOUSE_PASSWORD: try-me
    volumes:
      - ./events.sql:/docker-entrypoint-initdb.d/events.sql:ro
    healthcheck:
      test: clickhouse-client --host clickhouse --user millrace --password try-me --query 'SELECT count() FROM events'
      interval: 5s
      retries: 24

  ingestd:
    build: ../..
    environment:
      CLICKHOUSE_PASSWORD: try-me
    volumes:
      - ./config.toml:/etc/millrace/config.toml:ro
    ports:
      - 127.0.0.1:9464:9464
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
    mem_limit: 512m
    stop_grace_period: 60s
    restart: on-failure
