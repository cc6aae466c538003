"""A stand-in for a language model's server, on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests import samples


def item_of(body):
    return json.loads(body["messages"][-1]["content"])["item"]


def completion(content, refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return 200, {}, {"choices": [{"index": 0, "message": message}], "usage": {"total_tokens": 7}}


def right(body):
    return completion(json.dumps({"label": samples.topic_of(item_of(body))}))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        with server.counting:
            server.seen.append((time.monotonic(), self.headers["Authorization"], body))
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        status, headers, reply = server.answer(body)
        with server.counting:
            server.busy -= 1
        with suppress(OSError):  # The client has given up.
            self.send_response(status)
            for name, value in (headers | {"Content-Type": "application/json"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def teacher(answer=right):
    """`answer` takes a request's body, and gives a status, headers and a reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.seen, server.counting = answer, [], threading.Lock()
        server.busy = server.busiest = 0
        server.options = ("--url", f"http://127.0.0.1:{server.server_port}", "--model", "tutor")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
