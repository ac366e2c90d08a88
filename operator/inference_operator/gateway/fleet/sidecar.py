"""The program that runs beside each proxy: it unpacks Envoy's files, and reports which of them Envoy runs.

It runs in a stock Python image, so it imports only the standard library. It calls nothing but Envoy's admin
socket, and serving goes on without it. Its working directory is Envoy's.
"""

import argparse
import gzip
import http.client
import json
import re
import signal
import socket
import threading
import time
from collections import Counter
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

POLL_SECONDS = 0.1

_LIVE = 0
_HEALTHY = re.compile(r"cluster\.entrance_(.+)\.membership_healthy")
# A request stops counting once its answer is in Envoy's buffer, which a slow caller may not have emptied.
_UNFINISHED = r"^http\.front\.downstream_(rq_active|cx_tx_bytes_buffered)$"


@dataclass(frozen=True)
class Unpacked:
    """A bundle whose files are in the working directory."""

    version: str
    # Each file's version, `<name>-<digest>`, as Envoy reports it once it has accepted the file.
    file_versions: frozenset[str]


def unpack(packed: bytes) -> Unpacked:
    """Write the bundle's changed files in its order. Envoy notices a file only when it is renamed."""
    bundle = json.loads(gzip.decompress(packed))
    versions = set()
    for name, text in bundle["files"].items():
        path = Path(name)
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            Path("incoming").write_text(text, encoding="utf-8")
            Path("incoming").rename(path)
        if version := json.loads(text).get("version_info"):
            versions.add(version)
    return Unpacked(bundle["version"], frozenset(versions))


class _AdminConnection(http.client.HTTPConnection):
    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect("admin.sock")


def admin(method: str, path: str) -> bytes:
    """Return the answer of Envoy's admin interface. Raises OSError while Envoy is not running."""
    connection = _AdminConnection("envoy", timeout=10)
    try:
        connection.request(method, path)
        return connection.getresponse().read()
    finally:
        connection.close()


def stats(pattern: str) -> dict[str, Any]:
    """Return Envoy's statistics whose names match the regular expression."""
    document = json.loads(admin("GET", f"/stats?{urlencode({'format': 'json', 'filter': pattern})}"))
    return {each["name"]: each["value"] for each in document["stats"] if "name" in each}


class Proxy:
    """The state of the Envoy in this pod."""

    def __init__(self, bundle: Path) -> None:
        self._bundle = bundle
        self._packed = bundle.read_bytes()
        self._unpacked = unpack(self._packed)
        self.drained = threading.Event()

    def refresh(self) -> None:
        """Unpack the bundle if the kubelet has replaced it."""
        packed = self._bundle.read_bytes()
        if packed != self._packed:
            self._packed, self._unpacked = packed, unpack(packed)

    def is_ready(self) -> bool:
        """Return whether Envoy runs some version of every file.

        Envoy keeps a file's old version when it rejects a new one. After a restart it has none, and yet
        calls itself live.
        """
        found = stats(r"version_text$|^server\.state$")
        versions = [value for name, value in found.items() if name.endswith("version_text")]
        return found.get("server.state") == _LIVE and bool(versions) and all(versions)

    def status(self) -> dict[str, Any]:
        """Return what the operator reads as a SidecarStatus."""
        unpacked = self._unpacked
        found = stats(r"version_text$|warming_clusters$|upstream_rq_(total|retry)$|entrance_.*_healthy$")
        pending = sorted(
            version.rpartition("-")[0] for version in unpacked.file_versions - set(found.values())
        )
        if found.get("cluster_manager.warming_clusters") and "clusters" not in pending:
            pending.append("clusters")
        # A request that is being held counts again with each retry.
        attempts: Counter[str] = Counter()
        for name, value in found.items():
            if name.startswith("cluster.") and "/" in name and value:
                cluster = name.removeprefix("cluster.").rpartition(".")[0]
                attempts["/".join(cluster.split("/")[:2])] += value
        unreachable = [
            match[1] for name, value in found.items() if (match := _HEALTHY.fullmatch(name)) and not value
        ]
        return {
            "version": unpacked.version,
            "pending": pending,
            "attempts": attempts,
            "unreachable": unreachable,
        }

    def drain(self, min_seconds: float) -> None:
        """Ask callers to reconnect, and return once no request is left.

        New connections still arrive until the load balancer has noticed, which `min_seconds` allows for.
        """
        try:
            admin("POST", "/drain_listeners?graceful&skip_exit")
            time.sleep(min_seconds)
            while any(stats(_UNFINISHED).values()):
                time.sleep(POLL_SECONDS * 5)
        except OSError:
            print("Envoy is not running, so there is nothing to drain.", flush=True)
        self.drained.set()


def _handler(proxy: Proxy) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            try:
                status, body = self._answer()
            except OSError as error:
                status, body = HTTPStatus.SERVICE_UNAVAILABLE, f"Envoy does not answer: {error}".encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if self.path == "/status" else "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def _answer(self) -> tuple[HTTPStatus, bytes]:
            match self.path:
                case "/ready":
                    return HTTPStatus.OK if proxy.is_ready() else HTTPStatus.SERVICE_UNAVAILABLE, b""
                case "/status":
                    return HTTPStatus.OK, json.dumps(proxy.status()).encode()
                case "/metrics":
                    return HTTPStatus.OK, admin("GET", "/stats/prometheus?usedonly")
                case "/drained":
                    # Envoy's preStop hook waits here. Anyone can call this, so it starts no drain.
                    proxy.drained.wait()
                    return HTTPStatus.OK, b""
                case _:
                    return HTTPStatus.NOT_FOUND, b""

        def log_message(self, format: str, *args: Any) -> None:
            """Log nothing: every request is a probe or a scrape."""

    return Handler


def serve(bundle: Path, address: str, port: int, drain_seconds: float) -> None:
    """Keep Envoy's files current and answer probes, until SIGTERM has been followed by a drain."""
    proxy = Proxy(bundle)
    server = ThreadingHTTPServer((address, port), _handler(proxy))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    signal.signal(
        signal.SIGTERM,
        lambda *_: threading.Thread(target=proxy.drain, args=(drain_seconds,), daemon=True).start(),
    )
    while not proxy.drained.wait(POLL_SECONDS):
        proxy.refresh()
    # This lets the preStop hook have its answer.
    time.sleep(POLL_SECONDS)


def main() -> None:
    """Run the command that the arguments name."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("unpack", "serve"))
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--address", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=9090)
    parser.add_argument("--drain-seconds", type=float, default=10)
    arguments = parser.parse_args()
    if arguments.command == "unpack":
        unpack(arguments.bundle.read_bytes())
    else:
        serve(arguments.bundle, arguments.address, arguments.port, arguments.drain_seconds)


if __name__ == "__main__":
    main()
