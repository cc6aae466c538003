"""The base of servers that stand in for another service."""

import threading
from http.server import ThreadingHTTPServer


class StandIn(ThreadingHTTPServer):
    """Serves on a free loopback port, at `url`, until its `with` block ends."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
