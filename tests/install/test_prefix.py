"""`cmake --install` and the .deb."""

import re
import shutil
import sys

import pytest
from harness import BUILD, CUDA_INCLUDE, CUDART, attempt, require, run
from users import HERE, build_project, documented, live_bytes_in_metrics


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def library_folder(prefix):
    return next(prefix.rglob("libpinledger.so")).parent


@pytest.mark.parametrize(("source", "languages"), [("user.c", "C"), ("user.cpp", "CXX")])
def test_find_package(prefix, tmp_path, source, languages):
    lines, option = documented("cmake", "pinledger 0.1"), f"-DCMAKE_PREFIX_PATH={prefix}"
    app = build_project(tmp_path, HERE / source, lines, option, languages=languages)
    assert live_bytes_in_metrics(app, command=prefix / "bin/pinledger") == 12345


def test_run_finds_its_libraries(prefix):
    command = [prefix / "bin/pinledger", "run", "--pool", BUILD / "bin/unmodified", "dlsym"]
    output = run(*command, "leak", "pool", LD_LIBRARY_PATH=BUILD / "test_driver")
    assert "pool: allocations 1 " in output
    probe = "import sys; print('_pinledger_autoinstall' in sys.modules)"
    assert run(*command[:3], sys.executable, "-c", probe).startswith("True\n")


def test_the_prometheus_component(prefix, tmp_path):
    source = tmp_path / "collect.cpp"
    source.write_text(documented("cpp", "make_collector"))
    lines = documented("cmake", "COMPONENTS prometheus")
    run(build_project(tmp_path / "project", source, lines, f"-DCMAKE_PREFIX_PATH={prefix}"))


def test_an_unknown_component_is_named(prefix, tmp_path):
    lines = "find_package(pinledger REQUIRED COMPONENTS grafana)"
    with pytest.raises(AssertionError, match="The component grafana is not installed"):
        build_project(tmp_path, HERE / "user.c", lines, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_the_cuda_header_by_its_target(prefix, tmp_path):
    require(CUDART, "CUDA Toolkit")
    source = tmp_path / "plain.cu"
    source.write_text(
        "int main() {\n"
        "  char* block = nullptr;\n"
        "  if (cudaMallocHost(&block, 12345)) return 1;\n"
        "  pinledger_pool* pool = nullptr;\n"
        "  pinledger_drop_in_pool(&pool);\n"
        "  return pinledger_find_block(pool, block, nullptr, nullptr) || cudaFreeHost(block);\n"
        "}\n"
    )
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{CUDA_INCLUDE}/../bin")
    require(nvcc, "nvcc")
    lines = "find_package(pinledger REQUIRED)\n" + documented("cmake", "cuda_drop_in")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CUDA_COMPILER={nvcc}"]
    app = build_project(tmp_path / "project", source, lines, *options, languages="CUDA")
    run(app, PINLEDGER_OPTIONS="fallback=pageable")


def test_pkg_config(prefix, tmp_path):
    libraries = library_folder(prefix)
    flags = run(
        "pkg-config", "--cflags", "--libs", "pinledger", PKG_CONFIG_PATH=libraries / "pkgconfig"
    )
    run("cc", HERE / "user.c", *flags.split(), "-o", tmp_path / "app")
    assert live_bytes_in_metrics(tmp_path / "app", LD_LIBRARY_PATH=libraries) == 12345


def test_the_library_has_a_soname_and_needs_only_the_system(prefix):
    dynamic = run("readelf", "-d", library_folder(prefix) / "libpinledger.so")
    assert re.findall(r"\(SONAME\).*\[(.*)\]", dynamic) == ["libpinledger.so.0"]
    needed = set(re.findall(r"\(NEEDED\).*\[(?:lib)?([a-z_+]+)", dynamic))
    assert "c" in needed and needed <= {"c", "m", "dl", "pthread", "rt", "gcc_s", "stdc++", "ld"}


def exports_of(library):
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    return [symbol.split(" ", 2)[2] for symbol in symbols]


def test_the_libraries_export_only_what_the_headers_declare(prefix):
    headers = "".join(file.read_text() for file in (prefix / "include/pinledger").iterdir())
    exports = exports_of(library_folder(prefix) / "libpinledger.so")
    assert "pinledger_alloc" in exports
    for symbol in exports:
        name = re.match(r"(?:(?:typeinfo|typeinfo name|vtable) for )?(pinledger[\w:]+)", symbol)
        assert name and all(part in headers for part in name[1].split("::")), symbol
        assert "::detail::" not in name[1], symbol
    collector = library_folder(prefix) / "libpinledger_prometheus.so"
    assert exports_of(collector) == ["pinledger::make_collector()"]


def test_the_deb(tmp_path):
    require(shutil.which("dpkg-shlibdeps"), "dpkg-dev")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", cwd=tmp_path)
    (package,) = tmp_path.glob("pinledger_*.deb")
    assert "libprometheus-cpp-pull" in run("dpkg-deb", "--field", package, "Depends")
    plan = attempt("apt-get", "install", "--simulate", package)
    assert plan.returncode == 0, plan.stdout

    run("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    lines = documented("cmake", "pinledger 0.1")
    app = build_project(tmp_path / "project", HERE / "user.c", lines, f"-DCMAKE_PREFIX_PATH={usr}")
    assert live_bytes_in_metrics(app, command=usr / "bin/pinledger") == 12345
    if (BUILD / "lib/libpinledger_watch.so").exists():
        assert (library_folder(usr) / "libpinledger_watch.so").exists()
    assert "=/usr/bin/pinledger " in (usr / "lib/systemd/system/pinledger.service").read_text()
    assert "alert:" in (usr / "share/pinledger/rules/pinledger.rules.yml").read_text()
    assert len(list(usr.glob("share/pinledger/dashboards/*.json"))) >= 2
