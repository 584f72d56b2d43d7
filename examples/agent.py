"""A made-up agent that sends one task to OTEL_EXPORTER_OTLP_ENDPOINT, or to a tracelake on this machine.

It needs `pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http`, and calls no model.
"""

import time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource.create({"service.name": "support", "service.version": "v1"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("example")

MODEL_CALL: dict[str, str | int] = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-5",
    "gen_ai.usage.input_tokens": 1200,
    "gen_ai.usage.output_tokens": 90,
    "gen_ai.input.messages": '[{"role": "user", "content": "Please refund order 1042."}]',
}
TOOL_CALL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "issue_refund"}

with tracer.start_as_current_span("task", attributes={"tracelake.task_type": "refund"}) as task:
    with tracer.start_as_current_span("chat gpt-5", attributes=MODEL_CALL):
        time.sleep(0.2)
    with tracer.start_as_current_span("issue_refund", attributes=TOOL_CALL):
        time.sleep(0.05)
    task.set_attribute("tracelake.success", True)

provider.shutdown()
