import shutil
from pathlib import Path

import pytest
from harness import BUILD, CUDART, SOURCE, has_real_gpu, run

pytestmark = pytest.mark.skipif(
    not (has_real_gpu() and CUDART), reason="there is no GPU, or no CUDA Toolkit"
)


def test_a_plain_program_gives_the_same_results_with_the_header():
    stock, ours = (run(BUILD / f"bin/staging_loop_{name}") for name in ("cuda", "pinledger"))
    assert stock.startswith("checksum ")
    assert ours.splitlines()[0] == stock.splitlines()[0]


def test_kernels_and_thrust_work_on_the_adapters(tmp_path):
    if shutil.which("nvcc") is None:
        pytest.skip("there is no nvcc")
    source, program = Path(__file__).with_name("kernels.cu"), tmp_path / "kernels"
    flags = ["-std=c++20", "-arch=native", "-include", "pinledger/cuda_drop_in.h"]
    libraries = [f"-L{BUILD}/lib", f"-Xlinker=-rpath={BUILD}/lib", "-lpinledger"]
    run("nvcc", source, *flags, f"-I{SOURCE}/include", *libraries, "-o", program)
    assert run(program).endswith("all passed\n")
