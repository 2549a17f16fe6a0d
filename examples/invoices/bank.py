"""A pretend bank, to try the example with. It prints every order, and pays none."""

import json
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer


class Bank(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print("ordered:", order, flush=True)
        self.send_response(201)
        self.end_headers()
        self.wfile.write(json.dumps({"id": str(uuid.uuid4())}).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8001), Bank).serve_forever()
