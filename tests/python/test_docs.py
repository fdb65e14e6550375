"""The links of README.md and docs/*.md, and their ```c, ```cpp and ```python blocks.

Each block is a whole file, with its includes or imports. C and C++ are compiled with warnings as
errors, and run if they have a main(). A block that uses CUDA's runtime, PyTorch or CuPy needs a
real GPU to run, so elsewhere it is only compiled. The install tests take the ```cmake blocks.
"""

import re
import sys

import pytest
from harness import (
    BUILD,
    CUDA_INCLUDE,
    CUDART,
    SOURCE,
    attempt,
    code_blocks,
    has_real_gpu,
    require,
    run,
    runs_on_gpu,
)

PAGES = sorted([*SOURCE.glob("README.md"), *SOURCE.glob("docs/*.md")])
PROMETHEUS = ["-lpinledger_prometheus", "-lprometheus-cpp-pull", "-lprometheus-cpp-core"]


def snippets(*languages):
    return [
        pytest.param(language, text, id=f"{page.name}:{line}")
        for page in PAGES
        for line, language, text in code_blocks(page, languages)
    ]


def has_prometheus(folder):
    """A build may lack the collector, or come from a machine that has prometheus-cpp."""
    (folder / "probe.cpp").write_text("#include <prometheus/exposer.h>\nint main() {}\n")
    return attempt("c++", "probe.cpp", f"-L{BUILD}/lib", *PROMETHEUS, cwd=folder).returncode == 0


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


@pytest.mark.parametrize("page", [*PAGES, SOURCE / "dashboards/README.md"], ids=lambda p: p.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(target).lower(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path


def test_blocks_are_found_with_their_lines(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nls\n```\n- item\n  ```c\n  int x;\n  ```\n")
    assert code_blocks(page, ["c"]) == [(5, "c", "int x;\n")]
    assert snippets("c") and snippets("cpp") and snippets("python")


@pytest.mark.parametrize(("language", "text"), snippets("c", "cpp"))
def test_c_and_cpp(tmp_path, language, text):
    source, program = tmp_path / f"snippet.{language}", tmp_path / "snippet"
    source.write_text(text)
    command = ["cc", "-std=c11"] if language == "c" else ["c++", "-std=c++20"]
    command += [source, "-o", program, "-Wall", "-Wextra", "-Werror", f"-I{SOURCE}/include"]
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lpinledger", "-pthread"]
    uses_cuda = re.search(r"#include <(pinledger/)?(cuda|thrust)", text)
    if uses_cuda:
        require(CUDART, "CUDA Toolkit")
        command += [f"-isystem{CUDA_INCLUDE}/cccl", f"-isystem{CUDA_INCLUDE}"]
        libraries += [CUDART, "-ldl", "-lrt"]
    if "prometheus" in text:
        require(has_prometheus(tmp_path), "pinledger::prometheus, or no prometheus-cpp")
        libraries += PROMETHEUS
    has_main = "int main(" in text
    run(*command, *(libraries if has_main else ["-c"]))
    if has_main and (not uses_cuda or has_real_gpu()):
        run(program, cwd=tmp_path)


@pytest.mark.parametrize(("language", "text"), snippets("python"))
def test_python(tmp_path, language, text):
    compile(text, f"a block of {language}", "exec")
    frameworks = [name for name in ("torch", "cupy") if name in text]
    if not all(map(runs_on_gpu, frameworks)):
        pytest.skip(f"compiled, but it needs a GPU and {frameworks} to run")
    (tmp_path / "snippet.py").write_text(text)
    run(sys.executable, "snippet.py", cwd=tmp_path)
