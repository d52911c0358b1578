"""An owner's classification service, on loopback."""

import base64
import io
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from PIL import Image
from torchvision.transforms.functional import to_tensor


@contextmanager
def serving(answer):
    """`answer` maps a batch of one image to a reply. Each of `failures` replaces one reply."""
    service = SimpleNamespace(requests=[], failures=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            service.requests.append(
                SimpleNamespace(
                    body=body, headers=self.headers, path=self.path, at=time.monotonic()
                )
            )
            failure = service.failures.pop(0) if service.failures else None
            if failure == "silence":
                return time.sleep(0.5)
            png = (
                base64.b64decode(json.loads(body)["image"])
                if body[:1] == b"{"
                else body[body.index(b"\x89PNG") :]
            )
            reply = json.dumps(answer(to_tensor(Image.open(io.BytesIO(png)))[None]))
            self.send_response(failure if isinstance(failure, int) else 200)
            self.end_headers()
            return self.wfile.write((failure if isinstance(failure, str) else reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        service.spec = {"url": f"http://127.0.0.1:{server.server_port}/classify", "rate": 1000}
        try:
            yield service
        finally:
            server.shutdown()
