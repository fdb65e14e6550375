"""Builds and runs programs as a user of pinledger would, outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import COMMAND, SOURCE, code_blocks, environment, run, sum_of

HERE = Path(__file__).parent
REUSE_OBJECTS = f"-DCMAKE_CXX_COMPILER_LAUNCHER={HERE / 'reuse_objects'}"
JOBS = str(min(os.cpu_count() or 1, 8))


def documented(language, word):
    """The one block of the docs in this language that has this word."""
    pages = [SOURCE / "docs/install.md", SOURCE / "docs/adapters.md"]
    (text,) = (text for page in pages for *_, text in code_blocks(page, [language]) if word in text)
    return text


def build_project(folder, source, lines, *options, languages="C CXX"):
    """Builds a project whose target is `app`, and returns that program."""
    folder.mkdir(exist_ok=True)
    shutil.copy(source, folder)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.22)\nproject(user {languages})\n"
        f"add_executable(app {source.name})\n{lines}"
    )
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *options)
    run("cmake", "--build", folder / "build", "--parallel", JOBS)
    return folder / "build/app"


def live_bytes_in_metrics(*program, command=COMMAND, **variables):
    """Runs a program like user.c, and returns what `pinledger metrics` says of its tag."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(program, env=environment(**variables), text=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        scrape = run(command, "metrics")
    assert process.returncode == 0
    return sum_of(scrape, "pinledger_tag_live_bytes", pid=process.pid, tag="installed")
