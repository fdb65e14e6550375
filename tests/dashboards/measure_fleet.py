"""Measures what a fleet costs Prometheus. Each node repeats one real scrape of eight ranks.

Usage: PYTHONPATH=dashboards python3 tests/dashboards/measure_fleet.py [NODES]
"""

import json
import re
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from project import BUILD, RULES, dashboards, panels_of
from rig.programs import MiB, Program
from rig.stack import Stack, fetch, serving

RANKS = 8
MINUTES = 4


def scrape_of_one_node(folder):
    with ExitStack() as cleanup:
        pids = set()
        for _ in range(RANKS):
            rank = cleanup.enter_context(closing(Program(BUILD, folder, "rank")))
            rank.tell("pool", *(f"alloc {MiB} {tag}" for tag in ("weights", "loader", "cache")))
            rank.tell("publish")
            pids.add(str(rank.pid))
        serve = [BUILD / "bin/pinledger", "serve", "--listen", "127.0.0.1:0"]
        address = cleanup.enter_context(serving(serve, folder / "log", PINLEDGER_DIR=str(folder)))
        lines = fetch(f"http://{address}/metrics").splitlines(keepends=True)
    return "".join(line for line in lines if set(re.findall(r'\bpid="(\d+)"', line)) <= pids)


def replay(scrape):
    class Exporter(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(scrape.encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Exporter)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def report(stack):
    def value(expr):
        return float(stack.ask("query", {"query": expr})["result"][0]["value"][1])

    node = 'instance="node-0"'
    scraped, recorded = f'{node}, __name__=~"pinledger_.+"', f'{node}, __name__=~".+:.+"'
    for name, series in {"scraped": scraped, "recorded": recorded}.items():
        each = value(f'count({{{series}, pid!=""}})') / RANKS
        rest = value(f'count({{{series}, pid=""}})')
        print(f"{name}: {each:.0f} series for each process, and {rest:.0f} more for the node")
    series = stack.ask("status/tsdb", {})["headStats"]["numSeries"]
    print(f"{value('sum(up)'):.0f} nodes, {series} series")
    for group in stack.ask("rules", {})["groups"]:
        health = {rule["health"] for rule in group["rules"]}
        print(f"{group['name']}: {group['evaluationTime']:.2f} s, {health}")
    start = time.monotonic()
    for panel in panels_of(dashboards()[0]):
        for target in panel["targets"]:
            expr, now = re.sub(r"\$\w+", ".*", target["expr"]), time.time()
            if target.get("instant"):
                stack.ask("query", {"query": expr})
            else:
                stack.ask(
                    "query_range", {"query": expr, "start": now - 10800, "end": now, "step": 60}
                )
    print(f"every query of the fleet dashboard, in turn: {time.monotonic() - start:.2f} s")


def main(folder, nodes):
    address = replay(scrape_of_one_node(folder))
    targets = [{"targets": [address], "labels": {"instance": f"node-{n}"}} for n in range(nodes)]
    job = {"job_name": "pinledger", "scrape_interval": "30s", "static_configs": targets}
    (folder / "config").write_text(
        json.dumps({"rule_files": [str(RULES)], "scrape_configs": [job]})
    )
    command = [
        "prometheus",
        f"--config.file={folder}/config",
        f"--storage.tsdb.path={folder}/data",
        "--web.listen-address=127.0.0.1:0",
    ]
    with serving(command, folder / "log") as prometheus:
        time.sleep(MINUTES * 60)
        report(Stack(folder, address, prometheus, []))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
