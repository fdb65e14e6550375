"""A wheel and `pip install git+file://`, each into a folder of its own."""

import importlib.util
import shutil
import sys
import zipfile

import pytest
from harness import BUILD, SOURCE, require, require_module, run, run_python
from users import JOBS, REUSE_OBJECTS, live_bytes_in_metrics

require_module("scikit_build_core")

USER = """
import sys, pinledger
pinledger.configure(fallback="pageable")
with pinledger.tag("installed"):
    block = pinledger.Block(12345)
pinledger.publish()
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def pip(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    options = ["--no-index", "--no-build-isolation", "--no-deps", "--cache-dir", cache]
    # Optimising, or compiling file by file, is slow and shows nothing more about the packaging.
    quick = {
        "SKBUILD_CMAKE_BUILD_TYPE": "None",
        "CMAKE_ARGS": f"-DCMAKE_UNITY_BUILD=ON {REUSE_OBJECTS}",
        "CMAKE_BUILD_PARALLEL_LEVEL": JOBS,
    }
    return lambda *arguments: run(sys.executable, "-m", "pip", *arguments, *options, **quick)


@pytest.fixture(scope="module")
def url(repository):
    """With a name and a commit, so that pip builds it once for all the tests."""
    commit = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    return f"pinledger @ git+{repository.as_uri()}@{commit}"


@pytest.fixture(scope="module")
def wheel(pip, url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", url, "--wheel-dir", folder)
    return next(folder.glob("pinledger-*.whl"))


@pytest.fixture(scope="module")
def site(pip, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    pip("install", wheel, "--target", folder)
    return folder


def test_pip_install_from_git(pip, url, tmp_path):
    pip("install", url, "--target", tmp_path)
    assert live_bytes_in_metrics(sys.executable, "-c", USER, PYTHONPATH=tmp_path) == 12345


def test_the_wheel_works_and_is_typed_and_licensed(wheel, site):
    names = {name.rsplit("/", 1)[-1] for name in zipfile.ZipFile(wheel).namelist()}
    assert names >= {"py.typed", "_native.pyi", "LICENSE"}
    assert live_bytes_in_metrics(sys.executable, "-c", USER, PYTHONPATH=site) == 12345


def test_one_variable_installs_the_adapters(site):
    require(importlib.util.find_spec("cupy"), "Python module cupy")
    source = f"""
        import site
        site.addsitedir({str(site)!r})
        import cupy, sys
        print("pinledger.cupy" in sys.modules)
    """
    variables = {"CONDA_PREFIX": sys.prefix}
    assert run_python(source, PINLEDGER_AUTOINSTALL=1, **variables) == "True\n"
    assert run_python(source, **variables) == "False\n"


def test_the_wheel_can_build_the_pytorch_adapter(site, tmp_path):
    require_module("torch")
    variables = {"PYTHONPATH": site, "PINLEDGER_CACHE_DIR": tmp_path}
    library = run(sys.executable, "-m", "pinledger.torch", **variables).splitlines()[-1]
    assert "pinledger_torch_install" in run("nm", "--dynamic", library)


@pytest.mark.parametrize("order", ["{plugin}; {package}", "{package}; {plugin}"])
def test_a_plugin_with_its_own_copy_of_the_library_shares_the_books(site, tmp_path, order):
    shutil.copy(BUILD / "lib/libpinledger.so.0", tmp_path)
    (tmp_path / "plugin.c").write_text(
        "#include <pinledger/drop_in_pool.h>\n"
        'int allocate(void) { void* p; return pinledger_drop_in_alloc(700, "plugin.c", 2, &p); }'
    )
    flags = ["-shared", "-fPIC", f"-I{SOURCE}/include", "libpinledger.so.0", "-Wl,-rpath,$ORIGIN"]
    run("cc", "plugin.c", *flags, "-o", "plugin.so", cwd=tmp_path)
    loading = order.format(plugin="plugin = ctypes.CDLL('./plugin.so')", package="import pinledger")
    source = f"""
        import ctypes
        {loading}
        block = pinledger.Block(50)
        print(plugin.allocate(), pinledger.stats().live_bytes)
    """
    variables = {"PYTHONPATH": site, "PINLEDGER_OPTIONS": "backing=pageable"}
    assert run_python(source, cwd=tmp_path, **variables) == "0 750\n"
