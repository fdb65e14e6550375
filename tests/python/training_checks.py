"""What the verdict on training_job.py must be, on the stand-in driver and on a GPU."""

import sys
import tempfile
from pathlib import Path

from harness import COMMAND, attempt, run

JOB = Path(__file__).with_name("training_job.py")


def place_of(comment):
    lines = JOB.read_text().splitlines()
    return f"{JOB}:{next(n for n, line in enumerate(lines, 1) if line.endswith(comment))}"


def run_job(records, *arguments):
    """The job's last report on itself, and then that from its record."""
    options = f"leak_age=3s,record={records}"
    with tempfile.TemporaryDirectory() as ledgers:  # so that its report leaves out the test's pool
        live = run(
            sys.executable, JOB, *arguments, PINLEDGER_OPTIONS=options, PINLEDGER_DIR=ledgers
        )
    return live, attempt(COMMAND, "report", "--from", records, "--error-exitcode", 7)


def check_healthy_job(device, records):
    live, recorded = run_job(records, device, 20)
    assert "forgotten_free" not in live and "growing_tag" not in live, live
    assert recorded.returncode == 0, recorded.stdout


def check_leaking_job(device, records):
    live, recorded = run_job(records, device, 120, 50)
    assert recorded.returncode == 7, live + recorded.stdout
    for report in (live, recorded.stdout):
        assert report.count("PROBLEM") == 1, report
        assert f"blocks from {place_of('# the loop')}" in report, report
        assert f"DataLoader(TensorDataset), made at {place_of('# the loader')}" in report, report
    assert "had leaked" in recorded.stdout
