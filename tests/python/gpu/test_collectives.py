"""An allocation must not wait for a receive whose send the program has yet to launch."""

import pytest
from harness import run_python, runs_on_gpu

pytestmark = pytest.mark.skipif(
    not (runs_on_gpu("torch") and runs_on_gpu("cupy")), reason="it needs PyTorch, CuPy and a GPU"
)

# The receive spins, as NCCL's does. It gives up in the end, so that a deadlock can be reported.
PROGRAM = """
    import cupy, torch, pinledger
    pinledger.torch.install()
    kernels = cupy.RawModule(code='''
        extern "C" __global__ void receive(volatile int* flag, int* received, long long cycles) {
          const long long start = clock64();
          while (*flag == 0 && clock64() - start < cycles) {}
          *received = *flag;
        }
        extern "C" __global__ void send(volatile int* flag) { *flag = 1; }''')
    receive, send = kernels.get_function("receive"), kernels.get_function("send")
    flag, received = cupy.zeros(1, "int32"), cupy.zeros(1, "int32")
    receiving, sending = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))

    def grow(*sizes):
        for mib in sizes:
            torch.empty(mib << 20, dtype=torch.uint8, pin_memory=True)

    grow(70)
    cupy.cuda.Device().synchronize()
    receive((1,), (1,), (flag, received, cupy.int64(8_000_000_000)), stream=receiving)
    grow(120, 200)
    send((1,), (1,), (flag,), stream=sending)
    cupy.cuda.Device().synchronize()
    grow(330)
    print("received", received.item(), "released", pinledger.stats().unpins > 0)
"""


def test_the_receive_gets_its_send_and_spare_slabs_go_once_the_gpu_is_idle():
    assert "received 1 released True" in run_python(PROGRAM)


def test_a_pool_that_is_told_to_wait_does_hold_the_send_up():
    assert "received 0" in run_python(PROGRAM, PINLEDGER_OPTIONS="on_busy_gpu=wait")
