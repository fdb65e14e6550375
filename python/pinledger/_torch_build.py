"""Compiles the PyTorch adapter. PyTorch's allocator class has no stable ABI, so no wheel can."""

import atexit
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import _native
from ._errors import Error

_OLDEST_TORCH = (2, 8)
_PACKAGE = Path(__file__).parent
_SOURCES = _PACKAGE / "torch_adapter"


@dataclass(frozen=True)
class Torch:
    version: str
    commit: str
    folder: Path
    cxx11_abi: bool

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))

    @property
    def release_flag(self) -> str:
        major, minor = self.release
        return f"-DPINLEDGER_TORCH_RELEASE={100 * major + minor}"

    @property
    def libraries(self) -> Path:
        # In a conda environment this is a link, and the headers lie beside its target.
        return (self.folder / "lib" / "libc10.so").resolve().parent

    @property
    def headers(self) -> Path:
        own = self.folder / "include"
        return own if (own / "ATen").exists() else self.libraries.parent / "include"


def adapter_for(torch: Torch, *, must_cache: bool = False) -> Path:
    """The library, from the cache if it is there. Processes may race for it."""
    if torch.release < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise Error(f"pinledger needs PyTorch {oldest} or later, and this is {torch.version}")
    name = f"torch-adapter-{_fingerprint(torch)}.so"
    try:
        library = _cache_folder() / name
        if library.exists():
            return library
        library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        workshop = Path(tempfile.mkdtemp(dir=library.parent))
    except (OSError, RuntimeError) as error:
        # Containers often have no home, or another user's. Then each process builds its own.
        if must_cache:
            raise _no_folder(error) from error
        return _compile(torch, _folder_until_exit() / name)
    try:
        return _compile(torch, workshop / name).replace(library)
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def _cache_folder() -> Path:
    """Raises RuntimeError for a user with no home."""
    if chosen := os.environ.get("PINLEDGER_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pinledger").absolute()


def _folder_until_exit() -> Path:
    try:
        folder = Path(tempfile.mkdtemp(prefix="pinledger-"))
    except OSError as error:
        raise _no_folder(error) from error
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _no_folder(cause: Exception) -> Error:
    return Error(f"there is no folder for PyTorch's adapter ({cause}). Set PINLEDGER_CACHE_DIR")


def _fingerprint(torch: Torch) -> str:
    digest = hashlib.sha256(
        repr((torch, _native.version(), platform.machine(), platform.libc_ver())).encode()
    )
    for source in sorted(_SOURCES.iterdir()):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _compile(torch: Torch, output: Path) -> Path:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    command = [
        *compiler,
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.cxx11_abi)}",
        torch.release_flag,
        f"-I{_PACKAGE / 'include'}",
        f"-isystem{torch.headers}",
        str(_SOURCES / "host_allocator.cpp"),
        # All three are loaded before the adapter is, so it needs no search path.
        *(f"-L{torch.libraries}", "-lc10", "-ltorch_cpu", str(_PACKAGE / "libpinledger.so.0")),
        "-ldl",
        f"-o{output}",
    ]
    failure = f"can't build the adapter for PyTorch {torch.version}"
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Error(
            f"{failure}: can't run {compiler[0]!r} ({error.strerror}). Install g++ or set CXX, or "
            "run `python -m pinledger.torch` where there is a compiler and keep its cache"
        ) from error
    if result.returncode != 0:
        raise Error(f"{failure}:\n{shlex.join(command)}\n{result.stderr[-4000:]}")
    return output
