"""Serves ROOT/OWNER/REPO/ on loopback as the hub would, with the faults named in ROOT/faults.

Usage: mock_hub.py ROOT. Downloads are redirected to a second port, as the hub's are to another
host. It writes its address to ROOT/endpoint and a line for each request to ROOT/log.
"""

import hashlib
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

ROOT = Path(sys.argv[1])
PAGE = 3


def describe(folder: Path, file: Path) -> dict:
    data = file.read_bytes()
    entry = {"type": "file", "size": len(data), "path": str(file.relative_to(folder))}
    if file.suffix in (".gguf", ".safetensors"):
        return entry | {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(data).hexdigest()}}
    return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", headers: dict | None = None) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def list_files(self, folder: Path, start: int, faults: list[str]) -> None:
        files = [describe(folder, f) for f in sorted(folder.rglob("*")) if f.is_file()]
        if "escape" in faults:
            files = [files[0] | {"path": path} for path in ("../../../../Q4_K_M.gguf", "/x.gguf")]
        link = {"Link": f'<{address(storage)}/?cursor={start + PAGE}>; rel="next"'}
        page = json.dumps(files[start : start + PAGE]).encode()
        self.reply(200, page, link if start + PAGE < len(files) else {})

    def send_file(self, data: bytes, faults: list[str]) -> None:
        start = 0 if "no-range" in faults else int(self.headers.get("Range", "bytes=0-")[6:-1])
        body = data[start:] + (b"more" if "long" in faults else b"")
        if "corrupt" in faults:
            body = body[:-1] + bytes([body[-1] ^ 1])
        if "slow" in faults:
            time.sleep(0.3)
        headers = {"Content-Length": str(len(body))}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.reply(206 if start else 200, body[:100] if "cut" in faults else body, headers)

    def do_GET(self) -> None:
        faults = (ROOT / "faults").read_text().split()
        url, token = urlsplit(self.path), self.headers.get("Authorization")
        parts = unquote(url.path).split("/")[1:]
        with open(ROOT / "log", "a") as log:
            host = "hub" if self.server is hub else "storage"
            print(host, self.path, self.headers.get("Range"), token, file=log)
        if self.server is storage:
            self.send_file(ROOT.joinpath(*parts[:2], *parts[4:]).read_bytes(), faults)
        elif "busy" in faults:
            if "once" in faults:
                (ROOT / "faults").write_text("")
            self.reply(503)
        elif "html" in faults:
            self.reply(200, b"<html>Sign in</html>")
        elif "private" in faults and token != "Bearer secret":
            self.reply(401)
        elif parts[0] != "api":
            self.reply(302, b"moved", {"Location": address(storage) + url.path})
        elif (folder := ROOT.joinpath(*parts[2:4])).is_dir():
            self.list_files(folder, int(parse_qs(url.query).get("cursor", ["0"])[0]), faults)
        else:
            self.reply(404)


def address(server: ThreadingHTTPServer) -> str:
    return f"http://127.0.0.1:{server.server_port}"


hub, storage = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
threading.Thread(target=storage.serve_forever, daemon=True).start()
(ROOT / "endpoint").write_text(address(hub))
hub.serve_forever()
