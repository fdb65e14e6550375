"""Plays a node with two users, and prints what an exporter under the given launcher sees.

It must be pid 1 of its own PID and mount namespaces. Usage: shared_node.py LAUNCHER...
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from project import BUILD, DASHBOARDS, output_of
from rig.programs import MiB, Program
from rig.stack import fetch, serving, wait_for

SHM = Path("/dev/shm")
OWN_SHM = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "-"]


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def main(folder):
    assert os.getpid() == 1
    output_of("mount", "-t", "tmpfs", "none", SHM)
    # Other users may have no way to the build folder.
    folder.chmod(0o755)
    for part in ("bin/puppet", "bin/pinledger", "lib/libpinledger.so*", "test_driver/*"):
        for path in BUILD.glob(part):
            (folder / path.parent.name).mkdir(exist_ok=True)
            shutil.copy(path, folder / path.parent.name)
    shutil.copy(DASHBOARDS / "docker/entrypoint", folder / "bin")

    programs = [
        Program(folder, SHM, "on-host", as_user(40001)),
        Program(folder, SHM, "in-container", OWN_SHM + as_user(40002)),
    ]
    for program in programs:
        program.tell("pool", f"alloc {16 * MiB}", "publish")

    command = [*sys.argv[1:], "serve", "--listen", "127.0.0.1:0"]
    path = f"{folder}/bin:{os.environ['PATH']}"
    with serving(command, folder / "log", PATH=path) as address:

        def settled_scrape():
            scrape = fetch(f"http://{address}/metrics")
            known = [line for line in scrape.splitlines() if "os_resident_known{" in line]
            return scrape if len(known) < 2 or all(line[-1] == "1" for line in known) else None

        scrape = wait_for("the kernel's figures", settled_scrape, seconds=30)
        names = Path("/proc").glob("[0-9]*/comm")
        exporter = next(name.parent for name in names if name.read_text() == "pinledger\n")
        lines = (exporter / "status").read_text().splitlines()
        seen = {
            "scrape": scrape,
            "status": {line.split(":")[0]: line.split()[1:] for line in lines},
        }
    print(json.dumps(seen))


if __name__ == "__main__":
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
