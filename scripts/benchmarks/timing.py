"""Interleaved timings, peak memory and the matrix-product floor."""

import contextlib
import ctypes
import gc
import io
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_gx.kernels import dense

Work = Callable[[], Any]


@dataclass
class Case:
    """Our work, and the ways in which a peer can do it; its fastest way counts.

    Attributes:
        equal: Whether the two results must agree.
        floor: Whether the work is matrix products, so that a floor makes sense.
    """

    name: str
    ours: Work
    peer: str = ""
    ways: Mapping[str, Work] = field(default_factory=dict)
    equal: bool = False
    floor: bool = True


HEADER = "| Work | Ours | Peer | Peer's time | Ratio | Ours / floor | Peak MB, ours / peer |\n" + "|---" * 7 + "|"


def run(case: Case, repeats: int, rate: float) -> str:
    """One row of the table."""
    _, our_result = timed(case.ours)
    for way in list(case.ways.values())[:1]:
        timed(way)
    trials = {name: timed(way) for name, way in case.ways.items()}
    best = min(trials, key=lambda name: trials[name][0], default=None)
    if case.equal and best is not None:
        theirs = trials[best][1]
        # Not every entry: in float32 a unit at the edge of its ReLU may fall on either side.
        error = (our_result[: len(theirs)] - theirs).abs().sum() / theirs.abs().sum()
        assert error < 1e-3, f"{case.name}: the results differ by {error:.1e} of their size"
    works = [case.ours] + ([case.ways[best]] if best is not None else [])
    rounds = [[timed(work)[0] for work in works] for _ in range(repeats)]
    ours, *peer = (statistics.median(column) for column in zip(*rounds))
    memory = " / ".join(peak_memory(work) for work in works)
    floor = f"{ours / (operations(case.ours) / rate):.1f}" if case.floor else ""
    compared = f"{case.peer}{best and f', {best}'} | {peer[0]:.3g} s | {peer[0] / ours:.2f}x" if peer else " | | "
    return f"| {case.name} | {ours:.3g} s | {compared} | {floor} | {memory} |"


def timed(work: Work) -> tuple[float, Any]:
    gc.collect()
    with contextlib.redirect_stdout(io.StringIO()):
        start = _now()
        result = work()
        return _now() - start, result


def product_rate(device: torch.device) -> float:
    """The best rate of a large float32 product, in operations a second."""
    rows = 4096 if device.type == "cpu" else 131072
    x, weight = torch.randn(rows, 512, device=device), torch.randn(512, 512, device=device)
    return 2 * rows * 512 * 512 / min(timed(lambda: dense(x, weight))[0] for _ in range(20))


class _Counter(TorchDispatchMode):
    """Counts the operations in dense products. PyTorch's own counter cannot follow `autograd.grad`."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if name in ("mm", "addmm"):
            self.total += 2 * result.numel() * len(args[-1])
        elif name in ("linear", "convolution", "conv2d"):  # The last two only ever 1x1; see `dense`.
            self.total += 2 * result.numel() * args[1].shape[1]
        elif name == "convolution_backward":
            self.total += 2 * args[0].numel() * args[2].shape[1] * sum(args[-1][:2])
        return result


def operations(work: Work) -> int:
    with _Counter() as counter:
        timed(work)
    return counter.total


def peak_memory(work: Work) -> str:
    """Megabytes above those in use at the start: on the GPU if it is used, else in this process, on Linux."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        timed(work)
        return f"{(torch.cuda.max_memory_allocated() - before) / 2**20:.0f}"
    if sys.platform != "linux":
        return ""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _high_water()
    timed(work)
    return f"{(_high_water() - before) / 1024:.0f}"


def _high_water() -> int:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
