"""Sends a task through each of the OpenTelemetry SDK's exporters. Its outcome comes as a log event."""

import sys
import threading

import grpc
from opentelemetry.exporter.otlp.proto.grpc import _log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import _log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

address = f"http://{sys.argv[1]}"


def send(name, span_exporter, log_exporter):
    resource = Resource.create({"service.name": name, "service.version": "v7"})
    traces, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    traces.add_span_processor(BatchSpanProcessor(span_exporter))
    logs.add_log_record_processor(BatchLogRecordProcessor(log_exporter))
    tracer = traces.get_tracer("test")
    with tracer.start_as_current_span("task", attributes={"tracelake.task_type": "refund", "tracelake.success": False}):
        usage = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
        tracer.start_span(
            "chat", attributes={"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", **usage}
        ).end()
        score = {"gen_ai.evaluation.name": "success", "gen_ai.evaluation.score.value": 1.0}
        logs.get_logger("test").emit(event_name="gen_ai.evaluation.result", attributes=score)
    traces.shutdown()
    logs.shutdown()


for name, compression in [("http", None), ("http-gzip", Compression.Gzip)]:
    send(
        name,
        http_traces.OTLPSpanExporter(f"{address}/v1/traces", compression=compression),
        http_logs.OTLPLogExporter(f"{address}/v1/logs", compression=compression),
    )
for name, compression in [("grpc", None), ("grpc-gzip", grpc.Compression.Gzip)]:
    send(
        name,
        grpc_traces.OTLPSpanExporter(address, compression=compression),
        grpc_logs.OTLPLogExporter(address, compression=compression),
    )


EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
channel = grpc.insecure_channel(sys.argv[1])


def status_of(request, token, timeout=100):
    try:
        channel.unary_unary(EXPORT)(request, metadata=[("authorization", f"Bearer {token}")], timeout=timeout)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


assert status_of(b"", "secret") == grpc.StatusCode.OK
assert status_of(b"", "wrong") == grpc.StatusCode.UNAUTHENTICATED
assert status_of(b"\xff\xff\xff", "secret") == grpc.StatusCode.INVALID_ARGUMENT
assert status_of(bytes(65 << 20), "secret") == grpc.StatusCode.RESOURCE_EXHAUSTED

# Calls that never send their message take every turn, until the server gives them up.
ended = threading.Event()
stalled = [
    channel.stream_unary(EXPORT).future(iter(ended.wait, True), metadata=[("authorization", "Bearer secret")])
    for _ in range(16)
]
assert any(status_of(b"", "secret", timeout=3) == grpc.StatusCode.DEADLINE_EXCEEDED for _ in range(100))
assert {call.code() for call in stalled} == {grpc.StatusCode.UNAVAILABLE}
ended.set()
assert status_of(b"", "secret") == grpc.StatusCode.OK
