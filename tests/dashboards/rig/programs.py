"""Two programs that leak and one that does not, on the real library and the stand-in driver."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

MiB = 2**20
KEEP_EVERYTHING_AFTER_SECOND_GPU = "3"  # Keep, in tests/test_driver/control.hpp
LEAK_MIB_PER_SECOND = 12


class Program:
    """A tests/programs/puppet.cpp. `launcher` is a command that starts it, such as setpriv."""

    def __init__(
        self, build: Path, ledgers: Path, name: str, launcher: Sequence[str] = (), **variables: str
    ) -> None:
        self.name = name
        # Left out are those that would change a pool's options or a workload's name.
        environment = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": f"{build}/test_driver:{build}/lib",
            "PINLEDGER_DIR": str(ledgers),
        }
        self._process = subprocess.Popen(
            [*launcher, build / "bin/puppet"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment | variables,
        )
        self.pid = self._process.pid
        self.tell(f"name {name}")

    def tell(self, *commands: str) -> None:
        assert self._process.stdin and self._process.stdout
        for command in commands:
            print(command, file=self._process.stdin, flush=True)
            if (answer := self._process.stdout.readline()) != "ok\n":
                raise RuntimeError(f"{self.name}: {command}: {answer or 'it ended'}")

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()


class Programs:
    """The names end in this process's id, so that those of another run are other workloads."""

    def __init__(self, build: Path, ledgers: Path) -> None:
        run = os.getpid()
        keep = {"TEST_DRIVER_KEEP": KEEP_EVERYTHING_AFTER_SECOND_GPU}
        self.two_gpus = Program(build, ledgers, f"twogpus-{run}", (), **keep)
        self.leaker = Program(build, ledgers, f"leaker-{run}")
        self.healthy = Program(build, ledgers, f"healthy-{run}")
        self.names = {self.two_gpus.name, self.leaker.name, self.healthy.name}

        self.two_gpus.tell("pool")
        for turn in range(10):
            self.two_gpus.tell(f"gpu {turn % 2}", f"alloc {1024 * MiB}", "free", "trim")
        for program in (self.leaker, self.healthy):
            program.tell("pool leak_age=1s", f"alloc {256 * MiB} weights")
        self._leaking_since: float | None = time.monotonic()
        self._leaked_mib = 0
        self._batches = 0

    def work(self) -> None:
        """Call it several times a second."""
        if self._leaking_since is not None:
            # By the clock, so that the leak is as steady on a busy machine.
            due = (time.monotonic() - self._leaking_since) * LEAK_MIB_PER_SECOND
            while self._leaked_mib < due:
                self.leaker.tell(f"alloc {MiB} loader")
                self._leaked_mib += 1
        # A sawtooth, whose oldest blocks become aged.
        self.healthy.tell(f"alloc {4 * MiB} loader")
        self._batches += 1
        if self._batches == 25:
            self.healthy.tell(*["free"] * self._batches)
            self._batches = 0
        for program in (self.leaker, self.healthy):
            program.tell("publish")

    def cure(self) -> None:
        """The driver lets go only when its process ends. The leaker frees its blocks, and lives."""
        self.two_gpus.close()
        self._leaking_since = None
        self.leaker.tell(*["free"] * self._leaked_mib)

    def close(self) -> None:
        for program in (self.two_gpus, self.leaker, self.healthy):
            program.close()
