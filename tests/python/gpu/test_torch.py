"""PyTorch's promises, on a real GPU."""

import gc
import inspect
import threading

import pytest
from harness import KiB, MiB, has_real_gpu, own_report, run_python

import pinledger

pytestmark = pytest.mark.skipif(not has_real_gpu(), reason="there is no GPU")
torch = pytest.importorskip("torch", minversion="2.11")

SLOW_KERNEL_CYCLES = 400_000_000

TRAINING = """
    import os, torch, pinledger
    if os.environ["ALLOCATOR"] == "pinledger":
        pinledger.torch.install()
    torch.manual_seed(1)
    # The workers are forked, and read these pinned tensors.
    data = torch.utils.data.TensorDataset(
        torch.randn(4096, 256).pin_memory(), torch.randn(4096, 1).pin_memory())
    loader = torch.utils.data.DataLoader(data, 100, shuffle=True, num_workers=4, pin_memory=True)
    model = torch.nn.Sequential(
        torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    losses = []
    for epoch in range(2):
        for batch in loader:
            torch.cuda._sleep(5_000_000)
            x, y = (part.cuda(non_blocking=True) for part in batch)
            loss = torch.nn.functional.mse_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach().to("cpu", non_blocking=True))
    torch.cuda.synchronize()
    print("result", pinledger.stats().allocations, *(loss.item().hex() for loss in losses))
"""


@pytest.fixture(scope="module", autouse=True)
def from_before_the_install():
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    earlier = {"tensor": pinned(MiB).fill_(7), "graph": torch.cuda.CUDAGraph()}
    counter = torch.zeros(1, device="cuda")
    with torch.cuda.graph(earlier["graph"]):
        counter += 1
    earlier["counter"] = counter
    pinledger.torch.install()
    return earlier


def pinned(size):
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def overwrite_free_blocks(size):
    for tensor in [pinned(size) for _ in range(8)]:
        tensor.numpy().fill(255)


def empty_cache():
    gc.collect()
    torch.cuda.synchronize()
    torch._C._host_emptyCache()


def test_a_reservation_survives_a_graph_capture():
    pinledger.reserve(256 * MiB, 64 * MiB)
    pins, counter = pinledger.stats().pins, torch.zeros(1, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        counter += 1
    empty_cache()
    tensors = [pinned(64 * MiB) for _ in range(4)]
    assert all(tensor.is_pinned() for tensor in tensors)
    assert pinledger.stats().pins == pins
    del tensors
    pinledger.trim()


def test_pin_makes_a_tensor_pinned_in_place():
    tensor = torch.arange(MiB)
    with pinledger.pin(tensor[100:]):
        assert tensor.is_pinned()
        assert torch.equal(tensor.cuda(non_blocking=True).cpu(), tensor)
    assert not tensor.is_pinned()


@pytest.mark.parametrize("options", [{}, {"stride": MiB, "name": "kv", "background": True}])
def test_a_regions_tensor_is_pinned_and_copies_both_ways(options):
    with pinledger.Region(256 * MiB, **options) as region:
        rows = region.tensor(torch.float32).view(256, -1)
        assert rows.is_pinned()
        for index in (0, 63, 64, 255):
            rows[index].copy_(torch.full_like(rows[0], index, device="cuda"), non_blocking=True)
            assert rows[index].cuda(non_blocking=True).max() == index


def test_training_gives_the_same_losses():
    stock, ours = (
        run_python(TRAINING, ALLOCATOR=allocator).split("result")[1].split()
        for allocator in ("stock", "pinledger")
    )
    assert (int(stock[0]), len(stock[1:])) == (0, 82)
    assert int(ours[0]) >= 3 * 82
    assert ours[1:] == stock[1:]


SOURCES = {
    "whole": pinned,
    "view": lambda size: pinned(size)[size // 2 :],
    "alias": lambda size: torch.from_numpy(pinned(size).numpy()[size // 2 :]),
    "numpy": lambda size: torch.from_numpy(pinledger.numpy.empty(size, "uint8")[1:]),
}


def count_corrupt_copies(stream, size, make, copy):
    pinledger.reserve(256 * MiB)  # so that no pin gives the kernel time to end
    with torch.cuda.stream(stream):
        targets = torch.zeros(10, size, dtype=torch.uint8, device="cuda")
        torch.cuda._sleep(SLOW_KERNEL_CYCLES)
        for value, target in enumerate(targets):
            source = make(size)
            source.numpy().fill(value)
            length = len(source)
            copy(target[:length], source)
            del source
            overwrite_free_blocks(size)
        while_running = not stream.query()
        corrupt = sum(bool((row[:length] != value).any()) for value, row in enumerate(targets))
    assert while_running, "the kernel ended too early to show anything"
    return corrupt


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("size", [4 * KiB, MiB])
@pytest.mark.parametrize("stream", ["default_stream", "Stream"])
def test_no_block_is_reused_behind_a_slow_kernel(stream, size, source):
    def copy(target, tensor):
        assert tensor.is_pinned()
        target.copy_(tensor, non_blocking=True)

    assert count_corrupt_copies(getattr(torch.cuda, stream)(), size, SOURCES[source], copy) == 0


def test_a_copy_that_pytorch_does_not_see_is_corrupted():
    """Shows that the test above can fail."""
    runtime = pytest.importorskip("cupy").cuda.runtime
    stream = torch.cuda.Stream()

    def copy(target, tensor):
        addresses = target.data_ptr(), tensor.data_ptr()
        runtime.memcpyAsync(*addresses, len(tensor), runtime.memcpyDefault, stream.cuda_stream)

    assert count_corrupt_copies(stream, MiB, pinned, copy) > 0


def test_a_block_that_the_gpu_will_write_is_not_reused():
    ones = torch.ones(MiB, dtype=torch.uint8, device="cuda")
    torch.cuda._sleep(SLOW_KERNEL_CYCLES)
    ones.to("cpu", non_blocking=True)
    fresh = [pinned(MiB).zero_() for _ in range(8)]
    torch.cuda.synchronize()
    assert not any(tensor.any() for tensor in fresh)


def test_what_came_before_the_install_still_works(from_before_the_install):
    torch.cuda._sleep(SLOW_KERNEL_CYCLES)
    held = torch.cuda.host_memory_stats()["allocated_bytes.current"]
    copy = from_before_the_install.pop("tensor").cuda(non_blocking=True)
    assert held == pinledger.stats().reserved_bytes + MiB
    from_before_the_install.pop("graph").replay()
    assert (copy == 7).all() and from_before_the_install["counter"].item() == 1
    empty_cache()
    held = torch.cuda.host_memory_stats()["allocated_bytes.current"]
    assert held == pinledger.stats().reserved_bytes


def test_a_graph_replays_and_holds_its_blocks():
    changing, dropped, result = pinned(MiB).fill_(0), pinned(MiB).fill_(10), pinned(MiB)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        inside = pinned(100 * MiB).fill_(100)  # needs a pin
        parts = [part.cuda(non_blocking=True) for part in (changing, dropped, inside[:MiB])]
        result.copy_(parts[0] + parts[1] + parts[2], non_blocking=True)
        del inside
        beside = threading.Thread(target=overwrite_free_blocks, args=[20 * MiB])
        beside.start()
        beside.join()
    del dropped
    for value in range(3):
        empty_cache()
        overwrite_free_blocks(MiB)
        pinned(100 * MiB).fill_(255)
        changing.fill_(value)
        graph.replay()
        torch.cuda.synchronize()
        assert (result == 110 + value).all()
    assert pinledger.stats().pending_bytes >= 101 * MiB
    del graph
    # The driver lets go of a graph's objects on a thread of its own.
    for _ in range(100):
        empty_cache()
        if pinledger.stats().pending_bytes == 0:
            break
    assert pinledger.stats().pending_bytes == 0


def test_a_large_tensor_is_not_rounded_and_the_cache_empties():
    empty_cache()
    torch.cuda.reset_peak_host_memory_stats()
    before = pinledger.audit().resident_bytes
    tensor = pinned(1025 * MiB)
    stats = torch.cuda.host_memory_stats()
    grown = pinledger.audit().resident_bytes - before
    print(f"a tensor of 1025 MiB reserves {grown / MiB} MiB")
    assert tensor.is_pinned() and 1025 * MiB <= grown < 1030 * MiB
    assert stats["active_bytes.current"] == stats["active_bytes.peak"] == 1025 * MiB
    del tensor
    empty_cache()
    assert pinledger.audit() == pinledger.Audit(before, before, 0)


def test_a_leaking_list_is_traced_to_its_line():
    kept = []
    leak = pytest.raises(pinledger.LeakError, match="'history' grew from 0 to 67108864")
    with leak, pinledger.assert_no_leaks(), pinledger.tag("history"):
        for _ in range(16):
            kept.append(torch.zeros(MiB, device="cuda").to("cpu", non_blocking=True))
            line = inspect.currentframe().f_lineno - 1
    pinledger.publish()
    report = own_report()
    print(report)
    assert f"test_torch.py:{line}" in report


def test_a_process_may_fork_after_the_install_and_use_cuda_in_the_child():
    output = run_python("""
        import os, torch, pinledger
        pinledger.torch.install()
        if os.fork() == 0:
            tensor = torch.ones(100, pin_memory=True)
            print("sum", tensor.cuda(non_blocking=True).sum().item(), pinledger.stats().live_bytes)
        else:
            os.wait()
    """)
    assert "sum 100.0 400" in output
