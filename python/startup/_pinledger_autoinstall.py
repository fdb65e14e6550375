"""Installs pinledger's adapter for PyTorch or CuPy as soon as that framework has been imported.

Python imports this at its start, so it lies outside the package and imports little.
"""

from __future__ import annotations

import importlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_SWITCH = "PINLEDGER_AUTOINSTALL"
# Children inherit this, so that a job with many workers says each thing once.
_TOLD = "PINLEDGER_TOLD"
_FRAMEWORKS = {"torch": "PyTorch", "cupy": "CuPy"}


class AfterImport:
    """A finder for sys.meta_path. It calls `action(name)` once one of `names` has been loaded."""

    def __init__(self, names: Sequence[str], action: Callable[[str], None]) -> None:
        self._names = names
        self._action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if hasattr(spec.loader, "exec_module"):
                spec.loader = _Loader(spec, self._action)  # type: ignore[assignment]
            return spec
        return None


class _Loader:
    """Stands in for a module's own loader, until the module runs."""

    def __init__(self, spec: ModuleSpec, action: Callable[[str], None]) -> None:
        self._own: Any = spec.loader
        self._spec = spec
        self._action = action

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._own
        self._own.exec_module(module)
        self._action(self._spec.name)


def _tell_once(subject: str, message: str) -> None:
    told = os.environ.get(_TOLD, "").split()
    if subject not in told:
        os.environ[_TOLD] = " ".join([*told, subject])
        print(f"pinledger: {message}", file=sys.stderr)


def _install(imported: str) -> None:
    framework = imported.rpartition(".")[2]
    version = getattr(sys.modules.get(framework), "version", None)
    if framework == "torch" and getattr(version, "cuda", None) is None:
        return  # it can't pin
    try:
        adapter = importlib.import_module(f"pinledger.{framework}")
        # If the adapter is what imports the framework, its own import brings us back here.
        if hasattr(adapter, "install"):
            adapter._install_lazily()
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and "pinledger" in (error.name or "")
        cause = f"{sys.executable} lacks the package pinledger" if is_missing else error
        _tell_once(framework, f"{_FRAMEWORKS[framework]} keeps its own pinned cache, since {cause}")


def _start() -> None:
    switch = os.environ.get(_SWITCH, "").strip()
    if switch == "1":
        names = [prefix + name for name in _FRAMEWORKS for prefix in ("", "pinledger.")]
        sys.meta_path.insert(0, AfterImport(names, _install))
    elif switch not in ("", "0"):
        _tell_once(_SWITCH, f"bad value {switch!r} for {_SWITCH}: it takes 1 or 0")


_start()
