"""The real adapter in a PyTorch for CPUs, on the stand-in driver. gpu/ has the rest."""

import ctypes
import importlib
import inspect
import os
import sys
from ctypes import byref, c_void_p

import driver
import pytest
import training_checks
from harness import COMMAND, KiB, MiB, attempt, own_report, require_module

import pinledger

require_module("torch")
torch = pytest.importorskip("torch", minversion="2.8")
pytestmark = pytest.mark.skipif(torch.version.cuda is not None, reason="this PyTorch has CUDA")

simulated_torch = importlib.import_module("simulated_torch")  # it needs PyTorch
RELEASE = simulated_torch.FOUND.release
since_2_11 = pytest.mark.skipif(RELEASE < (2, 11), reason="this PyTorch is older than 2.11")


@pytest.fixture(scope="module", autouse=True)
def cuda():
    with pytest.raises(pinledger.Error, match="this build of PyTorch has no CUDA"):
        pinledger.torch.install()
    simulated = simulated_torch.simulate_cuda()
    simulated.earlier_tensor = pinned(100)
    pinledger.torch.install()
    pinledger.torch.install()
    return simulated


def pinned(size):
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def record_copy(cuda, tensor, context, stream):
    cuda.record_copy(c_void_p(tensor.data_ptr()), c_void_p(context), stream.handle)


def read_stats(cuda):
    """[current, peak, allocated, freed], for active bytes and for allocated bytes."""
    active, allocated = (ctypes.c_int64 * 4)(), (ctypes.c_int64 * 4)()
    cuda.read_stats(active, allocated)
    return list(active), list(allocated)


def test_tensors_come_from_the_pool_with_the_threads_tag():
    with pinledger.assert_no_leaks(), pinledger.tag("kv-cache"):
        tensors = [pinned(1000), pinned(0), torch.ones(50).pin_memory()]
        assert pinledger.tags()["kv-cache"].live_bytes == 1200
        del tensors


@pytest.mark.parametrize("source", ["view", "numpy"])
def test_a_block_waits_for_a_copy_from_its_middle(cuda, source):
    stream = driver.Stream()
    if source == "view":
        tensor = pinned(64 * KiB)[1000:]
        context = tensor.untyped_storage().data_ptr()
    else:
        tensor = torch.from_numpy(pinledger.numpy.empty(64 * KiB, "uint8")[1000:])
        context = id(tensor)
    with stream.busy():
        record_copy(cuda, tensor, context, stream)
        del tensor
        assert pinledger.stats().pending_bytes == 64 * KiB
    assert pinledger.stats().pending_bytes == 0


@since_2_11
def test_use_takes_a_stream_of_torch_accelerator():
    stream, block, cuda_type = driver.Stream(), pinledger.Block(64 * KiB), 1
    with stream.busy():
        pinledger.use(block, torch.Stream(stream.handle.value, 0, cuda_type))
        del block
        assert pinledger.stats().pending_bytes == 64 * KiB
    assert pinledger.stats().pending_bytes == 0


def test_earlier_tensors_stay_with_the_earlier_allocator(cuda):
    before = cuda.copies_recorded_by_stock()
    record_copy(cuda, cuda.earlier_tensor, cuda.earlier_tensor.data_ptr(), driver.Stream())
    assert cuda.copies_recorded_by_stock() == before + 1


@since_2_11
def test_a_graph_holds_what_was_allocated_in_its_capture(cuda):
    stream, graph = driver.Stream(), c_void_p()
    cuda.begin_capture(stream.handle)
    driver.call("cuStreamBeginCapture", stream.handle, 0)
    pinned(64 * KiB)
    driver.call("cuStreamEndCapture", stream.handle, byref(graph))
    cuda.end_capture()
    pinned(128 * KiB)
    assert pinledger.stats().pending_bytes == 64 * KiB
    driver.call("cuGraphDestroy", graph)
    assert pinledger.stats().pending_bytes == 0


def test_the_statistics_follow_blocks_and_slabs(cuda):
    cuda.empty_cache()
    cuda.reset_stats()
    base, size = pinledger.stats().reserved_bytes, 130 * MiB
    tensor = pinned(size)
    assert read_stats(cuda) == ([size, size, size, 0], [base + size, base + size, size, 0])
    del tensor
    cuda.empty_cache()
    assert read_stats(cuda) == ([0, size, size, size], [base, base + size, size, size])
    cuda.reset_stats()
    assert read_stats(cuda) == ([0, 0, 0, 0], [base, base, 0, 0])


@pytest.mark.skipif(RELEASE < (2, 14), reason="this PyTorch has no host snapshots")
def test_a_snapshot_has_the_tensors_since_the_history_began(cuda):
    earlier = pinned(7)
    cuda.record_history()
    later = [pinned(1000), pinned(20)]
    assert cuda.bytes_in_snapshot() == 1020
    del earlier, later[0]
    assert cuda.bytes_in_snapshot() == 20


def test_a_reservation_survives_the_emptying_of_the_cache(cuda):
    pinledger.reserve(16 * MiB, 4 * MiB)
    pinned(130 * MiB)
    cuda.empty_cache()
    assert 16 * MiB <= pinledger.stats().free_bytes < 130 * MiB
    assert pinledger.trim() >= 16 * MiB


def test_pin_takes_a_tensors_whole_storage_and_keeps_it():
    with pinledger.tag("own"), pinledger.pin(torch.ones(1000, dtype=torch.bfloat16)[10:20]):
        assert pinledger.tags()["own"].live_bytes == 2000
    assert pinledger.tags()["own"].live_bytes == 0
    with pytest.raises(TypeError, match="on the CPU"):
        pinledger.pin(torch.empty(1, device="meta"))


def test_a_regions_tensor_keeps_its_memory():
    with pinledger.Region(MiB, tag="region") as region:
        tensor = region.tensor(torch.bfloat16)
        assert (tensor.data_ptr(), tensor.numel()) == (region.ptr, MiB // 2)
    assert tensor.fill_(2)[-1] == 2
    del tensor
    assert pinledger.tags()["region"].live_bytes == 0


def test_a_shortage_is_pytorchs_own_error():
    with pytest.raises(torch.OutOfMemoryError, match="pinned host memory: pool 'drop-in' can't"):
        pinned(1 << 42)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_reads_and_drops_a_tensor():
    tensor = pinned(10).fill_(42)
    if (child := os.fork()) == 0:
        value = int(tensor[9])
        del tensor
        os._exit(value)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_allocates_from_a_pool_of_its_own():
    inherited = pinned(10)
    if (child := os.fork()) == 0:
        os.environ["PINLEDGER_OPTIONS"] = "backing=pageable"
        tensors = [pinned(42), pinned(1000)]
        del inherited, tensors[1]
        os._exit(pinledger.stats().live_bytes + pinledger.stats().misuses)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42


def test_a_leak_is_traced_though_pytorch_has_released_the_gil():
    kept, line = [pinned(16 * MiB) for _ in range(4)], inspect.currentframe().f_lineno
    pinledger.publish()
    assert f"test_torch_simulated.py:{line}" in own_report()
    del kept


def test_a_healthy_training_job_is_never_accused(tmp_path):
    training_checks.check_healthy_job("cpu", tmp_path)


def test_a_loop_that_keeps_one_batch_in_fifty_is_named_with_its_loader(tmp_path):
    training_checks.check_leaking_job("cpu", tmp_path)


# The script must come to a PyTorch that has CUDA by the time that its import returns.
UNMODIFIED = """import ctypes, sys, time, _pinledger_autoinstall
def give_cuda(name):
    ctypes.CDLL(sys.argv[1]).simulate_cuda()
    sys.modules[name].version.cuda = "simulated"
sys.meta_path.insert(1, _pinledger_autoinstall.AfterImport(["torch"], give_cuda))

import torch, pinledger
pinledger.configure(name="configured")
kept = [torch.empty(1, pin_memory=True)]
for _ in range(120):
    kept.append(torch.empty(1000, dtype=torch.uint8, pin_memory=True))
    torch.empty(1000, pin_memory=True)
    until = time.process_time() + 0.002
    while time.process_time() < until:
        pass
print("live", pinledger.stats().live_bytes)
"""


def test_under_run_it_installs_itself_and_a_pile_is_named(cuda):
    flags = ["--pool", "--error-exitcode=9"]
    result = attempt(COMMAND, "run", *flags, sys.executable, "-c", UNMODIFIED, cuda._name)
    assert result.returncode == 9, result.stdout
    assert "live 120004\n" in result.stdout
    assert "in 120 blocks from\n      <module> at <string>:11\n" in result.stdout
    assert "<string>:12" not in result.stdout
    assert "1 problem found" in result.stdout
