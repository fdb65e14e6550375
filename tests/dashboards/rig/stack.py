"""The exporter, Prometheus, Alertmanager and a webhook, on free ports of loopback."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar

from monitoring import rules

Found = TypeVar("Found")

# The shipped rules, with seconds for minutes. Sizes and counts stay as they are.
HURRIED = {
    "step": "1s",
    "restartGap": "4s",
    "unreleasedWindow": "30s",
    "growthWindow": "5s",
    "growthSpan": "8s",
    "growthProbation": "10s",
    "leakSteps": "4",
    "leakWindow": "10s",
    "leakProbation": "10s",
}

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str) -> str:
    with _DIRECT.open(url, timeout=30) as response:
        return str(response.read().decode())


def wait_for(what: str, find: Callable[[], Found | None], seconds: float = 120) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return found


@contextmanager
def serving(command: Sequence[str | Path], log: Path, **environment: str) -> Iterator[str]:
    """Runs a server that was told to listen on port 0, and gives the address that it logs."""
    with log.open("w") as output:
        server = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | environment
        )

    def address() -> str | None:
        if server.poll() is not None:
            raise RuntimeError(f"{command[0]} ended:\n{log.read_text()}")
        found = re.search(r"127\.0\.0\.1:[1-9]\d*(?=[\s/])", log.read_text())
        return found[0] if found else None

    try:
        yield wait_for(f"{command[0]} to listen", address)
    finally:
        server.kill()
        server.wait()


@contextmanager
def _webhook(alerts: list[dict[str, Any]]) -> Iterator[str]:
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            alerts.extend(message["alerts"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _alertmanager_program() -> list[str]:
    debians = shutil.which("prometheus-alertmanager")
    if debians is None:
        return ["alertmanager"]
    if Path("/usr/share/prometheus/alertmanager").exists():
        return [debians]
    # It was unpacked and not installed, and has no option for the path of its templates.
    mount = 'mount --bind "$(dirname "$0")/../share" /usr/share && exec "$0" "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, debians]


def _alertmanager(folder: Path, webhook: str) -> list[str]:
    configuration = {
        "route": {
            "receiver": "webhook",
            "group_by": ["..."],
            "group_wait": "0s",
            "group_interval": "1s",
        },
        "receivers": [{"name": "webhook", "webhook_configs": [{"url": webhook}]}],
    }
    (folder / "alertmanager.yml").write_text(json.dumps(configuration))
    return [
        *_alertmanager_program(),
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        "--web.listen-address=127.0.0.1:0",
        "--cluster.listen-address=",
    ]


def _prometheus(folder: Path, exporter: str, alertmanager: str) -> list[str]:
    (folder / "rules.yml").write_text(rules.render(HURRIED))
    configuration = {
        "global": {"scrape_interval": "1s"},
        "rule_files": ["rules.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [{"job_name": "pinledger", "static_configs": [{"targets": [exporter]}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(configuration))
    return [
        "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/prometheus",
        "--web.listen-address=127.0.0.1:0",
    ]


@dataclass
class Stack:
    folder: Path  # for ledgers too
    exporter: str
    prometheus: str
    received: list[dict[str, Any]]  # by the webhook, in order

    def ask(self, path: str, parameters: dict[str, Any]) -> Any:
        query = urllib.parse.urlencode(parameters)
        return json.loads(fetch(f"http://{self.prometheus}/api/v1/{path}?{query}"))["data"]


@contextmanager
def running_stack(build: Path) -> Iterator[Stack]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        received: list[dict[str, Any]] = []
        webhook = cleanup.enter_context(_webhook(received))
        serve = [str(build / "bin/pinledger"), "serve", "--listen", "127.0.0.1:0"]
        exporter = cleanup.enter_context(
            serving(serve, folder / "exporter.log", PINLEDGER_DIR=str(folder))
        )
        alertmanager = cleanup.enter_context(
            serving(_alertmanager(folder, webhook), folder / "alertmanager.log")
        )
        prometheus = cleanup.enter_context(
            serving(_prometheus(folder, exporter, alertmanager), folder / "prometheus.log")
        )
        yield Stack(folder, exporter, prometheus, received)
