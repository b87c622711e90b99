"""Receivers on loopback ports, and notices to send to them."""

import json
import threading
from collections import deque
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from msgspec.structs import replace

from greywatch_service.outputs import notices
from tests.library.incidents import flows as made

SECRET = "T0PSECRET-path"
NOW = 1_700_000_100.0  # 2023-11-14T22:15:00Z

# Of the incident that `notice_of` makes by default.
FACTS = {
    "class": "Probe",
    "direction": "internal",
    "source": "10.0.0.7",
    "target": "192.168.1.4",
    "technique": "T1046",
}


class Hook(ThreadingHTTPServer):
    """Gives its `answers`, each a status and headers, and then 200. It stalls while `open` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"
        self.answers, self.requests, self.accepted = deque(), [], []
        self.open = threading.Event()
        self.open.set()

    def told(self, field="summary"):
        return [notice[field] for notice in self.accepted]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self)
        self.server.open.wait()
        status, headers = self.server.answers.popleft() if self.server.answers else (200, {})
        if status == 200:
            self.server.accepted.append(body)
        self.send_response(status, f"about {self.path}")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def listening():
    with Hook() as hook:
        threading.Thread(target=hook.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hook
        finally:
            hook.open.set()
            hook.shutdown()


def notice_of(flows=None, console=None, **fields):
    """Of the one incident in `flows`, by default a host at home that scans another."""
    (incident,) = made.incidents(flows or made.scan(source="10.0.0.7"))
    return notices.of_incident(replace(incident, **fields), "incident", NOW, console)


def digest_of(*incidents, console=None):
    digest = notices.Digest(notices.moment(NOW - 3600))
    for incident in incidents:
        digest.add(incident)
    return notices.of_digest(digest, "low", NOW, console)
