"""An HTTP server on the loopback interface that records requests and returns stub responses."""

import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class RecordedRequest:
    target: str  # The request line's path and query.
    headers: dict  # Lower-case names.
    body: object
    timestamp: float  # From time.monotonic().

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def params(self):
        return dict(parse_qsl(urlsplit(self.target).query))


@dataclass
class StubResponse:
    """`body` is a JSON value, text or bytes. The chunks of `stream` follow it, with no default Content-Length."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    stream: Iterable[bytes] | None = None


DROP_CONNECTION = StubResponse()  # Close the connection without sending a response.


class LoopbackServer(ThreadingHTTPServer):
    """`handler` maps a RecordedRequest to a StubResponse. Use as a context manager."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.handler = handler
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.shutdown_event = threading.Event()  # A handler waits on this to simulate a stalled response.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown_event.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore errors, because the tests disconnect clients deliberately."""


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_form = headers.get("content-type") == "application/x-www-form-urlencoded"
        body = dict(parse_qsl(content.decode())) if is_form else json.loads(content or "null")
        request = RecordedRequest(self.path, headers, body, time.monotonic())
        self.server.requests.append(request)
        response = self.server.handler(request)
        self.close_connection = response is DROP_CONNECTION or response.stream is not None
        if response is not DROP_CONNECTION:
            self.write_response(response)

    do_POST = do_GET

    def write_response(self, response):
        body = response.body if isinstance(response.body, str | bytes) else json.dumps(response.body)
        content = body.encode() if isinstance(body, str) else body
        framing = {"Content-Length": len(content)} if response.stream is None else {"Connection": "close"}
        self.send_response(response.status)
        for name, value in ({"Content-Type": "application/json"} | framing | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
        for chunk in response.stream or ():
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass
