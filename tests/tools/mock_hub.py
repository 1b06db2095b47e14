"""Serves ROOT/OWNER/REPO/ on loopback as the hub would, with the faults named in ROOT/faults.

Usage: mock_hub.py ROOT. Downloads are redirected to a second port, as the hub's are to another
host. It writes the two addresses to ROOT/storage and ROOT/endpoint, and a line for each request to
ROOT/log. With `once` among the faults, they end after the first has struck.
"""

import hashlib
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

ROOT = Path(sys.argv[1])
PAGE = 3
REFUSALS: dict[str, tuple[int, dict[str, str]]] = {
    "busy": (503, {}),
    "retry-after": (503, {"Retry-After": "1"}),
    "limited": (429, {"RateLimit": '"api";r=0;t=1'}),
    "limited-spaced": (429, {"RateLimit": '"api" ; r = 0 ; t = 1'}),
}
HOSTILE_PATHS = [
    "../../../../../Q4_K_M.gguf",
    "a/../../../../../../Q4_K_M.gguf",
    f"{ROOT}/Q4_K_M.gguf",
    "a//Q4_K_M.gguf",
    ".Q4_K_M.gguf",
    "\x1b[2J-Q4_K_M.gguf",
    "a" * 2000 + "-Q4_K_M.gguf",
]


def strikes(fault: str) -> bool:
    faults = (ROOT / "faults").read_text().split()
    if fault in faults and "once" in faults:
        (ROOT / "faults").write_text("")
    return fault in faults


def describe(folder: Path, file: Path) -> dict[str, Any]:
    entry: dict[str, Any] = {"type": "directory", "size": 0, "path": str(file.relative_to(folder))}
    if file.is_dir():
        return entry
    data = file.read_bytes()
    entry |= {"type": "file", "size": 1 << 60 if strikes("enormous") else len(data)}
    if file.suffix not in (".gguf", ".safetensors"):
        return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}
    checksum = "*" * 64 if strikes("no-checksum") else hashlib.sha256(data).hexdigest()
    return entry | {"oid": "0" * 40, "lfs": {"oid": checksum}}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def redirect(self, status: int, location: str) -> None:
        self.reply(status, b"moved", {"Location": location})

    def list_files(self, folder: Path, start: int) -> None:
        files = [describe(folder, file) for file in sorted(folder.rglob("*"))]
        if strikes("escape"):
            files = [files[0] | {"path": path} for path in HOSTILE_PATHS]
        # The link leads to the other port, which a client must not trust with its token.
        link = {"Link": f'<{address(storage)}/?cursor={start + PAGE}>; rel="next"'}
        page = json.dumps(files[start : start + PAGE]).encode()
        if strikes("bloated"):
            page += b" " * (16 << 20)
        self.reply(200, page, link if start + PAGE < len(files) or strikes("endless") else {})

    def send_file(self, data: bytes) -> None:
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if start and strikes("no-range"):
            start = 0
        if start and strikes("wrong-range"):
            start -= 1
        body = data[start:] + (b"more" if strikes("long") else b"")
        if strikes("corrupt"):
            body = body[:-1] + bytes([body[-1] ^ 1])
        if strikes("short"):
            body = body[:-1]
        while strikes("hold"):
            time.sleep(0.01)
        headers = {"Content-Length": str(len(body))}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.reply(206 if start else 200, body[:100] if strikes("cut") else body, headers)

    def resolve(self, path: str) -> None:
        if strikes("loop"):
            self.redirect(302, path)
        elif strikes("local-file"):
            self.redirect(302, (ROOT / "faults").as_uri())
        elif strikes("gated"):
            self.reply(403, headers={"X-Error-Message": "Accept the licence \x1b[2Jfirst"})
        else:
            self.redirect(302, address(storage) + path)

    def do_GET(self) -> None:
        url, token = urlsplit(self.path), self.headers.get("Authorization")
        parts = unquote(url.path).split("/")[1:]
        with open(ROOT / "log", "a") as log:
            host = "hub" if self.server is hub else "storage"
            print(host, self.path, self.headers.get("Range"), token, file=log)
        if self.server is storage or (url.netloc and parts[0] != "api"):
            self.send_file(ROOT.joinpath(*parts[:2], *parts[4:]).read_bytes())
        elif refusal := next((REFUSALS[name] for name in REFUSALS if strikes(name)), None):
            self.reply(refusal[0], headers=refusal[1])
        elif strikes("hang-up"):
            self.close_connection = True
        elif strikes("html"):
            self.reply(200, b"<html>Sign in</html>")
        elif "old-owner" in parts:
            self.redirect(307, self.path.replace("old-owner", "owner"))
        elif strikes("private") and token != "Bearer secret":
            self.reply(401)
        elif parts[0] != "api":
            self.resolve(url.path)
        elif (folder := ROOT.joinpath(*parts[2:4])).is_dir():
            self.list_files(folder, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        else:
            self.reply(404)


def address(server: ThreadingHTTPServer) -> str:
    return f"http://127.0.0.1:{server.server_port}"


hub, storage = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
threading.Thread(target=storage.serve_forever, daemon=True).start()
(ROOT / "storage").write_text(address(storage))
(ROOT / "endpoint").write_text(address(hub))
hub.serve_forever()
