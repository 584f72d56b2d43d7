"""Stands in for a Schema Registry, and sends tasks through Confluent's serialisers. The arguments are brokers and a topic.

It prints its address once they are sent, and then fails every read until a line comes on standard input.
"""

import base64
import json
import sys
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

brokers, topic = sys.argv[1:]
START = datetime(2026, 11, 2, 9, tzinfo=UTC)
schemas = []
is_down = threading.Event()


class Registry(BaseHTTPRequestHandler):
    def answer(self, status, body):
        encoded = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def do_POST(self):
        subject = unquote(urlparse(self.path).path.split("/")[2])
        given = {"subject": subject, **json.loads(self.rfile.read(int(self.headers["Content-Length"])))}
        known = next(
            (each for each in schemas if (each["subject"], each["schema"]) == (subject, given["schema"])), None
        )
        if not known:
            version = 1 + sum(each["subject"] == subject for each in schemas)
            known = {**given, "id": len(schemas) + 1, "guid": str(uuid.uuid4()), "version": version}
            schemas.append(known)
        self.answer(200, known)

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"key:secret").decode():
            return self.answer(401, {"error_code": 401})
        if is_down.is_set():
            return self.answer(503, {"error_code": 50001})
        for each in schemas:
            paths = [
                f"/schemas/ids/{each['id']}",
                f"/schemas/guids/{each['guid']}",
                f"/subjects/{each['subject']}/versions/{each['version']}",
            ]
            if unquote(urlparse(self.path).path) in paths:
                return self.answer(200, each)
        return self.answer(404, {"error_code": 40403})

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Registry)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"http://127.0.0.1:{server.server_port}"
client = SchemaRegistryClient({"url": address, "basic.auth.user.info": "key:secret"})


def avro(conf):
    outcome = {"type": "enum", "name": "Status", "symbols": ["ok", "error"]}
    client.register_schema("status", Schema(json.dumps(outcome), "AVRO"))
    types = {
        "agent": "string",
        "status": "Status",
        "cost_usd": ["null", "double"],
        "start_time": {"type": "long", "logicalType": "timestamp-millis"},
        "attributes": {"type": "map", "values": ["string", "long"]},
    }
    record = {"type": "record", "name": "Task", "fields": [{"name": name, "type": types[name]} for name in types]}
    schema = Schema(json.dumps(record), "AVRO", [SchemaReference("Status", "status", 1)])
    task = {"agent": "avro", "status": "error", "cost_usd": 2.0, "start_time": START, "attributes": {"seats": 5}}
    return AvroSerializer(client, schema, conf=conf), task


def protobuf(conf):
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="task.proto", syntax="proto3", dependency=["google/protobuf/timestamp.proto"]
    )
    file.message_type.add(name="Other")
    fields = file.message_type.add(name="Task").field
    fields.add(name="agent", number=1, type=field.TYPE_STRING)
    fields.add(name="success", number=2, type=field.TYPE_BOOL)
    fields.add(name="cost_usd", number=3, type=field.TYPE_DOUBLE)
    fields.add(name="input_tokens", number=4, type=field.TYPE_INT64)
    fields.add(name="start_time", number=5, type=field.TYPE_MESSAGE, type_name=".google.protobuf.Timestamp")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    descriptor = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name["Task"]
    task = message_factory.GetMessageClass(descriptor)
    start = {"seconds": int(START.timestamp())}
    return ProtobufSerializer(task, client, conf), task(agent="protobuf", success=False, cost_usd=2, start_time=start)


def otlp(conf):
    request = ExportTraceServiceRequest()
    span = request.resource_spans.add().scope_spans.add().spans.add(trace_id=uuid.uuid4().bytes, span_id=b"a" * 8)
    span.start_time_unix_nano = span.end_time_unix_nano = int(START.timestamp()) * 10**9
    span.status.code = 2
    for key, value in {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "otlp"}.items():
        span.attributes.add(key=key).value.string_value = value
    return ProtobufSerializer(ExportTraceServiceRequest, client, conf), request


def json_schema(conf):
    task = {"agent": "json", "success": False, "cost_usd": 2, "start_time": START.isoformat()}
    return JSONSerializer('{"title": "Task", "type": "object"}', client, conf=conf), task


producer = Producer({"bootstrap.servers": brokers, "enable.metrics.push": False})
for conf in [{}, {"schema.id.serializer": header_schema_id_serializer}]:
    for make in [avro, protobuf, otlp, json_schema]:
        serialise, record = make(conf)
        headers = []
        value = serialise(record, SerializationContext(topic, MessageField.VALUE, headers))
        producer.produce(topic, value, headers=headers)
producer.produce(topic, b"\0\0\0\1\0{}")
assert producer.flush(60) == 0
is_down.set()
print(address, flush=True)
sys.stdin.readline()
is_down.clear()
threading.Event().wait()
