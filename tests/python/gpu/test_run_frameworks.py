"""Unmodified programs under `pinledger run`, on a real GPU."""

import importlib.util
import shutil
import sys
import textwrap

import pytest
from harness import BUILD, COMMAND, CUDART, attempt, has_real_gpu, run, runs_on_gpu

pytestmark = pytest.mark.skipif(not has_real_gpu(), reason="there is no GPU")

# Each prints one line that starts with "result".
HEALTHY = {
    "torch": """
        import torch
        if __name__ == "__main__":
            torch.manual_seed(1)
            data = torch.utils.data.TensorDataset(torch.randn(8192, 256), torch.randn(8192, 1))
            loader = torch.utils.data.DataLoader(data, 64, num_workers=4, pin_memory=True)
            model = torch.nn.Linear(256, 1).cuda()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            for _ in range(3):
                for batch in loader:
                    inputs, targets = (part.cuda(non_blocking=True) for part in batch)
                    optimizer.zero_grad()
                    (model(inputs) - targets).square().mean().backward()
                    optimizer.step()
            print("result", model.weight.tolist())
    """,
    "cupy": """
        import cupy, cupyx, numpy
        staged = cupyx.empty_pinned(1 << 20, "int64")
        staged[:] = numpy.arange(1 << 20)
        print("result", sum(int(cupy.asarray(staged + step).sum()) for step in range(200)))
    """,
    "jax": """
        import jax, numpy
        assert jax.default_backend() == "gpu"
        sums = [jax.device_put(numpy.full(1 << 20, step, "int32")).max() for step in range(200)]
        print("result", sum(map(int, sums)))
    """,
    "numba": """
        from numba import cuda
        staged = cuda.pinned_array(1 << 20, "int64")
        staged[:] = 3
        print("result", cuda.to_device(staged).copy_to_host().sum())
    """,
}

NCCL = """
    import torch, torch.distributed as group
    group.init_process_group("nccl", device_id=torch.device("cuda:0"))
    values = torch.arange(1 << 20).pin_memory().cuda(non_blocking=True)
    for _ in range(100):
        group.all_reduce(values)
    print("result", values.sum().item())
"""


@pytest.fixture(params=["watch", "pool", "pool_without_adapters"])
def gate(request):
    flags = [] if request.param == "watch" else ["--pool"]
    adapters = "0" if request.param == "pool_without_adapters" else None
    return lambda *command: attempt(
        COMMAND, "run", "--error-exitcode=9", *flags, *command, PINLEDGER_AUTOINSTALL=adapters
    )


@pytest.fixture
def script(tmp_path):
    def write(framework, source):
        known = framework in ("torch", "cupy")
        if not (runs_on_gpu(framework) if known else importlib.util.find_spec(framework)):
            pytest.skip(f"there is no {framework} for this GPU")
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        return tmp_path / "job.py"

    return write


def assert_passes_with_the_same_result(gate, *command, mark="result"):
    def results(output):
        return [line for line in output.splitlines() if line.startswith(mark)]

    gated = gate(*command)
    assert gated.returncode == 0, gated.stdout
    assert results(gated.stdout) == results(run(*command)) != []


def test_the_static_runtime(gate):
    if not CUDART:
        pytest.skip("there is no CUDA Toolkit")
    assert_passes_with_the_same_result(gate, BUILD / "bin/staging_loop_cuda", mark="checksum")


@pytest.mark.parametrize("framework", HEALTHY)
def test_a_healthy_program(gate, script, framework):
    assert_passes_with_the_same_result(gate, sys.executable, script(framework, HEALTHY[framework]))


def test_nccl_under_torchrun(gate, script):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=1"]
    assert_passes_with_the_same_result(gate, *torchrun, script("torch", NCCL))


def test_tensors_that_pile_up_fail_with_their_line(gate, script):
    source = """import torch
kept = []
for step in range(300):
    kept.append(torch.ones(1 << 18, pin_memory=True))
"""
    result = gate(sys.executable, script("torch", source))
    assert result.returncode == 9, result.stdout
    assert "PROBLEM (piled_up)" in result.stdout
    assert "job.py:4\n" in result.stdout


def test_the_profiler_keeps_its_gpu_events(gate, script):
    source = """
        import torch
        batch = torch.ones(1 << 20, pin_memory=True)
        with torch.profiler.profile() as profile:
            (batch.cuda() + 1).sum().item()
        print("result", any(event.device_type.name == "CUDA" for event in profile.events()))
    """
    result = gate(sys.executable, script("torch", source))
    assert result.returncode == 0, result.stdout
    assert "result True" in result.stdout


@pytest.mark.parametrize("flags", [[], ["--pool"]])
def test_nsight_sees_the_copies(tmp_path, flags):
    if not (CUDART and shutil.which("nsys")):
        pytest.skip("there is no nsys")
    ours = [COMMAND, "run", *flags, BUILD / "bin/staging_loop_cuda"]
    output = run("nsys", "profile", "--stats=true", "-o", tmp_path / "profile", *ours)
    assert "Host-to-Device" in output
    assert "CUDA processes seen: 1." in output
