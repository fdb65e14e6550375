import os
import shutil

import pytest
from harness import SOURCE, attempt, require, run


@pytest.fixture(scope="session", autouse=True)
def nothing_from_the_build_folder(tmp_path_factory):
    os.environ["PINLEDGER_DIR"] = str(tmp_path_factory.mktemp("ledgers"))
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now."""
    listing = attempt("git", "ls-files", "-z", "-c", "-o", "--exclude-standard", cwd=SOURCE)
    require(listing.returncode == 0, "git checkout of the source")
    copy = tmp_path_factory.mktemp("repository")
    for name in listing.stdout.split("\0"):
        if (SOURCE / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "."]):
        run(*git, *arguments, cwd=copy)
    return copy
