"""A stand-in for the service that answers from a script, and otherwise counts each key once."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pyarrow as pa

ARROW = "application/vnd.apache.arrow.stream"


def unpack(body):
    return pa.ipc.open_stream(pa.CompressedInputStream(pa.BufferReader(body), "zstd").read()).read_all()


def reply(status, detail=None, **headers):
    """With a detail, the service's own kind of error; without, a proxy's page."""
    kind, body = ("application/json", json.dumps({"detail": detail})) if detail else ("text/html", "<html>")
    return (
        status,
        {"Content-Type": kind} | {k.replace("_", "-"): v for k, v in headers.items()},
        body.encode(),
    )


class MockService(ThreadingHTTPServer):
    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.requests = []
        self.counted = {}
        self.heartbeats = []
        self.heartbeat_status = 204
        self.script = []  # replies for the next requests; "hang up" counts the batch and then gives none
        self.refuse = lambda table: None
        self.open = threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def column(self, name):
        return [value for table in list(self.counted.values()) for value in table[name].to_pylist()]

    def handle_error(self, request, client_address):
        """Sensors are killed in mid-request on purpose."""

    def close(self):
        self.open.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        service, key = self.server, self.headers["Idempotency-Key"]
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/heartbeat"):
            service.open.wait()
            if (status := service.heartbeat_status) == 204:
                service.heartbeats.append(json.loads(body))
            self._answer(status, {}, b"")
            return
        service.requests.append(
            SimpleNamespace(key=key, at=time.monotonic(), path=self.path, headers=self.headers)
        )
        service.open.wait()
        try:
            table = unpack(body)
        except OSError, pa.ArrowException:
            answer = service.script.pop(0) if service.script else reply(400, "not an Arrow stream")
        else:
            answer = service.script.pop(0) if service.script else service.refuse(table)
        if answer in (None, "hang up"):
            service.counted.setdefault(key, table)
        if answer == "hang up":
            self.close_connection = True
            return
        self._answer(*answer or (200, {"Content-Type": ARROW}, b""))

    def _answer(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
