"""The two products that a graph network spends its time in: sparse by dense, and dense by dense."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary
from torch_geometric.data import Batch

ONEDNN_MIN_WORK = 2**27  # Multiply-adds. Below it, setting oneDNN up for a new shape costs more than it saves.


@dataclass(eq=False)
class SparseMatrix:
    """A constant CSR matrix. `matrix @ x` is differentiable in `x`.

    Attributes:
        ptr: `[rows + 1]`, where each row's entries start.
        columns: `[entries]`.
        values: `[entries]`.
        width: The number of columns.
    """

    ptr: Tensor
    columns: Tensor
    values: Tensor
    width: int
    _transposed: "SparseMatrix | None" = field(default=None, repr=False)

    @classmethod
    def from_entries(cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> "SparseMatrix":
        """From entries in any order; repeated ones add up."""
        order = _stable_order(rows, shape[0])
        return cls(_starts(rows, shape[0]), columns.index_select(0, order), values.index_select(0, order), shape[1])

    @classmethod
    def mean_pool(cls, graphs: Batch, dtype: torch.dtype) -> "SparseMatrix":
        """`[graphs, nodes]`: each graph's mean."""
        nodes = len(graphs.batch)
        steps = torch.arange(nodes + 1, device=graphs.batch.device)
        values = graphs.ptr.diff().to(dtype).reciprocal().index_select(0, graphs.batch)
        return cls(graphs.ptr, steps[:-1], values, nodes, cls(steps, graphs.batch, values, len(graphs.ptr) - 1))

    @property
    def T(self) -> "SparseMatrix":
        """Built once, for every backward pass."""
        if self._transposed is None:
            rows = torch.repeat_interleave(self.ptr.diff(), output_size=len(self.columns))
            self._transposed = self.from_entries(self.columns, rows, self.values, (self.width, len(self.ptr) - 1))
        return self._transposed

    def __matmul__(self, x: Tensor) -> Tensor:
        return propagate(x, self)


def propagate(x: Tensor, matrix: SparseMatrix) -> Tensor:
    """`matrix @ x` for `x` `[matrix.width, channels]`."""
    if has_torch_function_unary(x):  # So that the probe's tape sees one operation.
        return handle_torch_function(propagate, (x,), x, matrix)
    return _Product.apply(x, matrix) if x.requires_grad and torch.is_grad_enabled() else _product(x, matrix)


def dense(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` for `x` `[rows, channels]`, through whichever library is faster on this processor."""
    if has_torch_function_unary(x):
        return handle_torch_function(dense, (x,), x, weight, bias)
    large = x.is_cpu and x.dtype == torch.float32 and len(x) * weight.numel() >= ONEDNN_MIN_WORK
    if large and prefers_onednn() and not torch.is_autocast_enabled("cpu"):
        return _Convolution.apply(x, weight, bias)
    return F.linear(x, weight, bias)


@cache
def prefers_onednn() -> bool:
    """PyTorch's default, MKL, does not use AVX-512 on AMD processors; oneDNN does."""
    name = str(torch.cpu.get_capabilities().get("cpu_name", ""))
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and "AMD" in name


def _product(x: Tensor, matrix: SparseMatrix) -> Tensor:
    # A weighted bag of rows is a CSR product, and this kernel is about 3x as fast as `torch.sparse.mm`.
    rows, weights = x.detach().contiguous(), matrix.values.to(x.dtype)
    return torch.embedding_bag(rows, matrix.columns, matrix.ptr, per_sample_weights=weights, include_last_offset=True)[
        0
    ]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return _product(x, matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.T @ gradient, None


class _Convolution(torch.autograd.Function):
    """A dense product as a 1x1 convolution, which PyTorch hands to oneDNN. Channels last, so nothing is copied."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x if weight.requires_grad else None, weight)
        image = x.contiguous().view(1, len(x), 1, -1).permute(0, 3, 1, 2)
        result = F.conv2d(image, weight.contiguous()[:, :, None, None], bias)
        return result.permute(0, 2, 3, 1).reshape(len(x), -1).detach()  # No view, or `relu_` would cost copies.

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            dense(gradient, weight.T) if wanted[0] else None,
            gradient.T @ x if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )


def _starts(rows: Tensor, height: int) -> Tensor:
    # Not `bincount`, which waits for the GPU to learn its size.
    return rows.new_zeros(height + 1).scatter_add_(0, rows + 1, torch.ones_like(rows)).cumsum_(0)


def _stable_order(rows: Tensor, height: int) -> Tensor:
    if rows.is_cpu and height <= 2**16:  # NumPy sorts 16-bit keys by radix, several times as fast.
        return torch.from_numpy(rows.numpy().astype("uint16").argsort(kind="stable"))
    return rows.argsort(stable=True)
