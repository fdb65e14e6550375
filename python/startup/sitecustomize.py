"""`pinledger run --pool` puts this folder on PYTHONPATH, so every Python runs this at its start."""

import importlib
import os
import sys

if sys.version_info >= (3, 7):  # noqa: UP036 (it is run by whichever Python the program starts)
    importlib.import_module("_pinledger_autoinstall")

# This file hides any other of its name, which must run all the same.
_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
_this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
