# An OpenTelemetry Collector that passes OTLP to Kafka, for `tracelake serve --topic otlp_spans,otlp_logs`.
# It has no sampler, since sampling would bias every figure. Logs are passed on because they may hold scores.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
        max_recv_msg_size_mib: 16
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  kafka:
    brokers:
      - ${env:KAFKA_BROKERS}
    traces:
      topic: otlp_spans
      encoding: otlp_proto
    logs:
      topic: otlp_logs
      encoding: otlp_proto
    producer:
      required_acks: -1
      compression: zstd
      # Prompts make large spans. Give both topics max.message.bytes=8388608, or Kafka refuses what passes 1 MB.
      max_message_bytes: 8000000
    retry_on_failure:
      max_elapsed_time: 0s # never give up
    sending_queue:
      # A sender is answered once its spans are on this disk, where they outlast an outage of Kafka and a restart.
      # With wait_for_result they would be dropped when the sender gave up, after ten seconds.
      storage: file_storage
      queue_size: 100000
      block_on_overflow: true
      batch:
        sizer: bytes
        min_size: 262144
        max_size: 7000000
        flush_timeout: 200ms

extensions:
  file_storage:
    directory: /var/lib/collector
    fsync: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
