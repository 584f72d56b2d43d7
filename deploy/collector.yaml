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
      # A sender is answered only once Kafka has its spans, so a Collector that dies loses none.
      wait_for_result: true
      block_on_overflow: true
      batch:
        sizer: bytes
        min_size: 262144
        max_size: 7000000
        flush_timeout: 200ms

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
