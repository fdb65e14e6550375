"""FetchContent and add_subdirectory, which must need nothing of the exporter's."""

from harness import run
from users import HERE, REUSE_OBJECTS, build_project, documented, live_bytes_in_metrics

WITHOUT_PACKAGES = [
    f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON"
    for name in ("prometheus-cpp", "CLI11", "fmt", "nlohmann_json", "GTest", "benchmark", "Python")
]
OPTIONS = [*WITHOUT_PACKAGES, REUSE_OBJECTS]


def libraries_built(app):
    return sorted(file.name for file in app.parent.rglob("lib*.so"))


def test_fetch_content_into_a_project_of_c_alone(repository, tmp_path):
    options = [f"-DPINLEDGER_URL={repository.as_uri()}", *OPTIONS]
    lines = documented("cmake", "FetchContent")
    app = build_project(tmp_path, HERE / "user.c", lines, *options, languages="C")
    assert libraries_built(app) == ["libpinledger.so"]
    assert live_bytes_in_metrics(app) == 12345


def test_add_subdirectory(repository, tmp_path):
    run("git", "clone", repository.as_uri(), tmp_path / "third_party/pinledger")
    lines = documented("cmake", "add_subdirectory")
    app = build_project(tmp_path, HERE / "user.cpp", lines, *OPTIONS, languages="CXX")
    assert libraries_built(app) == ["libpinledger.so"]
    assert live_bytes_in_metrics(app) == 12345
