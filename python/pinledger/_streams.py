"""Stream-ordered frees for blocks and the arrays over them."""

from ._native import Block


def use(buffer: object, stream: object) -> None:
    """Declares that `stream` works on a Block, or on a NumPy array or a memoryview of one.

    Once freed, the block is not reused until the stream has passed. `stream` is a stream of
    PyTorch or CuPy, or has `__cuda_stream__`, and is then kept alive; or it is a cudaStream_t as
    an int, which must stay valid until the free. Raises TypeError for anything else.
    A default stream is taken to be that of the current GPU.
    """
    _block_under(buffer)._use(_handle_of(stream), stream)


def _block_under(buffer: object) -> Block:
    owner = buffer
    while owner is not None and not isinstance(owner, Block):
        # CuPy's pinned pointers call their owner `mem`.
        links = (getattr(owner, link, None) for link in ("base", "obj", "mem"))
        owner = next((link for link in links if link is not None), None)
    if owner is None:
        raise TypeError(f"this {type(buffer).__name__} is not over a pinledger.Block")
    return owner


def _handle_of(stream: object) -> int:
    if protocol := getattr(stream, "__cuda_stream__", None):
        handle = protocol()[1]
    else:
        # Those of torch.cuda.Stream, torch.Stream and CuPy.
        names = (name for name in ("cuda_stream", "native_handle", "ptr") if hasattr(stream, name))
        handle = next((getattr(stream, name) for name in names), stream)
    if not isinstance(handle, int) or isinstance(stream, bool | Block) or handle < 0:
        raise TypeError(f"{stream!r} is not a CUDA stream")
    return handle
