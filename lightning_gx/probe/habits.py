"""Things that models do which would make explanations quietly wrong, found once per model and worked around."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lightning_gx.errors import GXError, GXWarning
from lightning_gx.probe import operations


@dataclass(frozen=True)
class Habits:
    """What a model needs from us.

    Attributes:
        needs_taming: It drops out even in eval mode, or runs a part under `torch.no_grad()`.
        mixes_graphs: One graph's prediction depends on the others in its batch, so each must run alone.
    """

    needs_taming: bool = False
    mixes_graphs: bool = False


class Tamed(TorchFunctionMode):
    """Inside, dropout does nothing and gradients cannot be switched off."""

    intervened = False

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        name, kwargs = operations.name_of(func), kwargs or {}
        if name == "set_grad_enabled" and not args[0]:
            self.intervened = True
            return None
        if name in operations.DROPOUT and (kwargs.get("training") or args[2:] == (True,)):
            self.intervened = True
            return args[0]
        return func(*args, **kwargs)


def observe(run: Callable[[Tensor], Tensor], features: Tensor) -> Habits:
    """Find a model's habits. `run` gives its output for two copies of a graph, and `features` are that graph's."""
    with Tamed() as tamed:
        first, again, beside_another = (
            run(torch.cat([features, other]))[0] for other in (features, features, 2 * features + 1)
        )
    tolerance = max(1e-3, 16 * torch.finfo(first.dtype).eps) * first.abs().max().clamp(min=1e-2)
    if (first - again).abs().max() > tolerance:
        raise GXError(
            "The model gives different results for the same graph, even in eval mode, so an explanation would be "
            "noise. Draw random numbers only when self.training is true."
        )
    mixes = bool((first - beside_another).abs().max() > tolerance)
    if mixes:
        warnings.warn(
            "The model's prediction for a graph depends on the rest of its batch, perhaps through a normalisation "
            "that is not given `batch`. Each graph is explained alone, which is slow.",
            GXWarning,
            stacklevel=1,
        )
    return Habits(tamed.intervened, mixes)
