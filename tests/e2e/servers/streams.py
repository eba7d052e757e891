"""streams.py CERTIFICATE TOKEN: a gRPC echo on port 7001 and a WebSocket echo on port 7002."""

import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from websockets.sync.server import serve

certificate, expected = Path(sys.argv[1]), f"Bearer {sys.argv[2]}"
key = certificate.with_suffix(".key")


def chat(messages, context):
    if dict(context.invocation_metadata()).get("authorization") != expected:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong token")
    context.set_trailing_metadata([("verdict", "done")])
    yield from messages
    yield expected.encode()


def echo(peer):
    if peer.request.headers["Authorization"] == expected:
        for message in peer:
            peer.send(expected if message == "token?" else message)


methods = {"Chat": grpc.stream_stream_rpc_method_handler(chat)}
server = grpc.server(
    ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("t.Echo", methods)]
)
server.add_secure_port(
    "127.0.0.1:7001", grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
)
server.start()
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(certificate, key)
with serve(echo, "127.0.0.1", 7002, ssl=context) as sockets:
    print("ready", flush=True)
    sockets.serve_forever()
