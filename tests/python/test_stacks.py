import subprocess
import sys

import pytest
from harness import environment, run

LEAKER = """\
import harness, pinledger
def {function}():
    yield pinledger.numpy.empty(1 << 20, "uint8")
kept = [block for _ in range(5) for block in {function}()]
pinledger.publish()
print(harness.own_report())
"""

NEIGHBOUR = """\
import sys, pinledger
kept = []
for tag in "abcdef":
    with pinledger.tag(tag):
        kept.append(pinledger.Block(16 << 20))
pinledger.publish()
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module", autouse=True)
def neighbour(tmp_path_factory):
    """Another user of pinledger, whose larger sites would fill a report of the whole node."""
    variables = environment(
        PINLEDGER_DIR=tmp_path_factory.mktemp("ledgers"), PINLEDGER_OPTIONS="sample_every=1"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], env=variables, **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        yield


@pytest.mark.parametrize(("file", "function"), [("job.py", "load"), ("é数😀.py", "größe")])
def test_the_report_shows_the_python_line(tmp_path, file, function):
    script = tmp_path / file
    script.write_text(LEAKER.format(function=function))
    report = run(sys.executable, script, PINLEDGER_OPTIONS="sample_every=1")
    assert any(f"{file}:3" in line and function in line for line in report.splitlines()), report
    assert "pinledger/numpy.py" not in report
