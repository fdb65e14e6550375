import os
import sys
import tempfile

import pytest

# Conda's CuPy can't be imported without this, which only an activated environment has.
if os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
    os.environ.setdefault("CONDA_PREFIX", sys.prefix)


@pytest.fixture(scope="session", autouse=True)
def private_folders():
    """Keeps the ledgers and the built adapter away from the user's own."""
    # A pool that still lives may replace its ledger while the folder is being removed.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ledgers,
        tempfile.TemporaryDirectory() as cache,
    ):
        os.environ.update(PINLEDGER_DIR=ledgers, PINLEDGER_CACHE_DIR=cache)
        yield
