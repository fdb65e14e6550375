import pwd
import re
import shutil
import tempfile
from dataclasses import replace

import pytest

import pinledger
from pinledger._torch_build import Torch, adapter_for


@pytest.fixture
def torch(tmp_path, monkeypatch):
    """A PyTorch with no headers."""
    monkeypatch.setenv("PINLEDGER_CACHE_DIR", str(tmp_path / "cache"))
    return Torch("2.11.0+cu130", "abc", tmp_path, cxx11_abi=True)


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """One that only makes its output, which is its last argument."""
    script = tmp_path / "compiler"
    script.write_text('for last; do :; done; touch "${last#-o}"')
    monkeypatch.setenv("CXX", f"{shutil.which('sh')} {script}")
    return script


def test_an_old_pytorch_is_named(torch):
    with pytest.raises(pinledger.Error, match=re.escape("2.8 or later, and this is 2.7.1")):
        adapter_for(replace(torch, version="2.7.1"))


def test_a_missing_compiler_is_named(torch, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(pinledger.Error, match=r"can't run 'no-such-compiler'.*set CXX"):
        adapter_for(torch)


def test_a_failed_build_shows_why_and_leaves_nothing(torch, tmp_path):
    with pytest.raises(pinledger.Error, match=r"CachingHostAllocator\.h"):
        adapter_for(torch)
    assert list((tmp_path / "cache").iterdir()) == []


def test_each_pytorch_is_built_for_once(torch, compiler):
    first, second = adapter_for(torch), adapter_for(replace(torch, commit="def"))
    compiler.unlink()
    assert adapter_for(torch) == first != second


@pytest.fixture(params=["unwritable", "unsearchable", "homeless"])
def no_cache(request, torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "homeless":
        for name in ("PINLEDGER_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    else:
        # Too long a name fails as another user's folder does, and for root too.
        folder = "/dev/null/cache" if request.param == "unwritable" else "x" * 300
        monkeypatch.setenv("PINLEDGER_CACHE_DIR", folder)


@pytest.mark.usefixtures("no_cache")
def test_with_no_cache_it_builds_for_this_process_alone(torch, compiler, tmp_path):
    assert adapter_for(torch).exists()
    assert list(tmp_path.iterdir()) == [compiler]


@pytest.mark.usefixtures("no_cache")
def test_a_missing_folder_is_named_where_one_is_needed(torch, monkeypatch):
    with pytest.raises(pinledger.Error, match="Set PINLEDGER_CACHE_DIR"):
        adapter_for(torch, must_cache=True)
    monkeypatch.setattr(tempfile, "tempdir", "/dev/null")
    with pytest.raises(pinledger.Error, match="Set PINLEDGER_CACHE_DIR"):
        adapter_for(torch)
