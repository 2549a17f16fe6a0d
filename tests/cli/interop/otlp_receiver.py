"""Receives one run's trace with the official OTLP types, and prints what it holds.

Usage: otlp_receiver.py PROTOCOL COMPRESSION SCHEME SEKISHO
"""

import base64
import gzip
import json
import os
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

PROTOCOL, COMPRESSION, SCHEME, SEKISHO = sys.argv[1:]
spans: list[Any] = []


def take(request: Any) -> Any:
    spans.extend(request.resource_spans[0].scope_spans[0].spans)
    return otlp.ExportTraceServiceResponse(partial_success={"rejected_spans": 2})


def with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP's JSON has ids in hex, where protobuf's has base64."""
    for name in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
        fields[name] = base64.b64encode(bytes.fromhex(fields[name])).decode()
    return fields


class OverHttp(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        assert (self.path, self.headers["x-team"]) == ("/v1/traces", "ops")
        assert self.headers.get("content-encoding", "none") == COMPRESSION
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if COMPRESSION == "gzip" else body
        if PROTOCOL == "http/json":
            assert self.headers["content-type"] == "application/json"
            fields = json.loads(body, object_hook=with_base64_ids)
            request = json_format.ParseDict(fields, otlp.ExportTraceServiceRequest())
            reply = json_format.MessageToJson(take(request)).encode()
        else:
            assert self.headers["content-type"] == "application/x-protobuf"
            reply = take(otlp.ExportTraceServiceRequest.FromString(body)).SerializeToString()
        self.send_response(200)
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


class OverGrpc:
    def Export(self, request: Any, context: Any) -> Any:
        assert dict(context.invocation_metadata())["x-team"] == "ops"
        return take(request)


options = {"PROTOCOL": PROTOCOL, "COMPRESSION": COMPRESSION, "HEADERS": "x-team=ops"}
if SCHEME == "https":
    # Both ends show this one certificate, and trust no other.
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE "
        "-keyout key.pem -out cert.pem"
    )
    subprocess.run(make.split(), capture_output=True, check=True)
    options.update(CERTIFICATE="cert.pem", CLIENT_CERTIFICATE="cert.pem", CLIENT_KEY="key.pem")

if PROTOCOL == "grpc":
    server = grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(OverGrpc(), server)
    if SCHEME == "https":
        key, cert = Path("key.pem").read_bytes(), Path("cert.pem").read_bytes()
        credentials = grpc.ssl_server_credentials([(key, cert)], cert, require_client_auth=True)
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
else:
    server = HTTPServer(("127.0.0.1", 0), OverHttp)
    if SCHEME == "https":
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="cert.pem")
        tls.load_cert_chain("cert.pem", "key.pem")
        tls.verify_mode = ssl.CERT_REQUIRED
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    port = server.server_port
    threading.Thread(target=server.serve_forever, daemon=True).start()

options["ENDPOINT"] = f"{SCHEME}://127.0.0.1:{port}"
os.environ.update({f"OTEL_EXPORTER_OTLP_{name}": value for name, value in options.items()})
run = subprocess.run([SEKISHO, "run", "flow"], capture_output=True, text=True, check=False)
assert "it rejected 2 spans" in run.stderr, run.stderr
for span in spans:
    assert (len(span.trace_id), len(span.span_id)) == (16, 8)
    assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
values = {attribute.key: attribute.value for attribute in spans[0].attributes}
tokens = values["gen_ai.usage.input_tokens"].int_value
print(json.dumps({"names": [span.name for span in spans], "input_tokens": tokens}))
