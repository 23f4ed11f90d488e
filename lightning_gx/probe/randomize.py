"""The same network with fresh weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from lightning_gx.probe.shield import own_randomness, stand_ins


@contextmanager
def reinitialised(model: nn.Module, seed: int) -> Iterator[None]:
    """Inside, the model has seeded initial weights: the same on every device."""
    device = next(model.parameters()).device
    with stand_ins(model, lambda tensor: tensor.detach().to("cpu", copy=True)):
        with own_randomness(torch.device("cpu")), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            for weight in model.parameters():  # For those that no `reset_parameters` reaches.
                if weight.is_floating_point() and weight.numel() > 1:
                    weight.normal_(0, float(weight.float().square().mean().sqrt().nan_to_num(1, 1)))
            for module in model.modules():
                if callable(reset := getattr(module, "reset_parameters", None)):
                    reset()
        with stand_ins(model, lambda tensor: tensor.detach().to(device)):
            yield
