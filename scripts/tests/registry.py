"""Just enough of an npm registry, on this machine, for the real npm to view, publish and install."""

import base64
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"//127.0.0.1:{self.server_port}/"
        # By name, in the order of their upload.
        self.packages: dict[str, Any] = {}
        # Pairs of a method and a package's name.
        self.refusals: set[tuple[str, str]] = set()


class Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        name, _, file = unquote(self.path[1:]).partition("/-/")
        package = self.server.packages.get(name)
        if ("GET", name) in self.server.refusals:
            self.reply(403)
        elif package is None:
            self.reply(404)
        elif file:
            self.reply(200, base64.b64decode(package["_attachments"][file]["data"]))
        else:
            self.reply(200, json.dumps(package).encode())

    def do_PUT(self) -> None:
        package = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if package["name"] in self.server.packages or ("PUT", package["name"]) in self.server.refusals:
            self.reply(403)
        else:
            self.server.packages[package["name"]] = package
            self.reply(201)

    def reply(self, status: int, body: bytes = b"{}") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
