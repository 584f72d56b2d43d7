// Sends a task through each of the OpenTelemetry SDK's exporters.

const { context, trace } = require("@opentelemetry/api");
const { resourceFromAttributes } = require("@opentelemetry/resources");
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");

async function send(name, transport, path) {
  const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${transport}`);
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({ "service.name": name, "service.version": "v7" }),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url: `http://${process.argv[2]}${path}` }))],
  });
  const tracer = provider.getTracer("test");
  const task = tracer.startSpan("task", { attributes: { "tracelake.task_type": "refund", "tracelake.success": true } });
  const attributes = { "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100 };
  tracer.startSpan("chat", { attributes }, trace.setSpan(context.active(), task)).end();
  task.end();
  await provider.shutdown();
}

Promise.all([send("json", "http", "/v1/traces"), send("protobuf", "proto", "/v1/traces"), send("grpc", "grpc", "")]);
