"""Work on a user's model and leave no trace on it."""

import random
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from lightning_gx.errors import GXError

CONTAINERS = {dict, list, set, OrderedDict, defaultdict, Counter}


@contextmanager
def shielded(model: nn.Module) -> Iterator[None]:
    """Inside, the model is in eval mode with frozen weights and gradients work, wherever we were called from.

    Afterwards its attributes, hooks and modes, and the random generators, are as they were.
    """
    device = next((parameter.device for parameter in model.parameters()), torch.device("cpu"))
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(own_randomness(device))
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if "torch._dynamo" in sys.modules:  # Compiled code would skip our tape.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if device.type == "cuda":  # cuDNN's recurrent layers refuse a backward pass in eval mode.
            stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        stack.enter_context(stand_ins(model, _frozen))
        yield


@contextmanager
def stand_ins(model: nn.Module, replace: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Give each module a temporary copy of its attributes, with `replace(tensor)` for each weight and buffer.

    Whatever is set on a module meanwhile (masks, caches, hooks) goes away with the copy.
    """
    replaced: dict[int, Tensor] = {}  # Tied weights stay tied.

    def stand_in(tensor: Tensor | None) -> Tensor | None:
        if tensor is not None and id(tensor) not in replaced:
            new = replace(tensor)
            replaced[id(tensor)] = nn.Parameter(new, requires_grad=False) if isinstance(tensor, nn.Parameter) else new
        return None if tensor is None else replaced[id(tensor)]

    originals = [(module, module.__dict__) for module in model.modules()]
    try:
        for module, attributes in originals:
            copied = {key: value.copy() if type(value) in CONTAINERS else value for key, value in attributes.items()}
            for registry in ("_parameters", "_buffers"):
                copied[registry] = {name: stand_in(tensor) for name, tensor in attributes[registry].items()}
            copied["training"] = False
            if copied.get("cached") is True:  # PyG's cache holds another batch's edges.
                copied.update({key: None for key in copied if key.startswith("_cached")}, cached=False)
            if "ckpt_grad" in copied:  # `DeepGCNLayer`'s checkpointing does not work with `autograd.grad`.
                copied["ckpt_grad"] = False
            if "_trainer" in copied:  # Our passes must not enter what a LightningModule logs in `forward`.
                copied["log"] = copied["log_dict"] = _do_nothing
            object.__setattr__(module, "__dict__", copied)
        yield
    finally:
        for module, attributes in originals:
            object.__setattr__(module, "__dict__", attributes)


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Whatever is drawn or seeded inside does not change what is drawn afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    on_accelerator = device.type != "cpu"
    try:
        with torch.random.fork_rng([device] if on_accelerator else [], device_type=device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _frozen(tensor: Tensor) -> Tensor:
    if nn.parameter.is_lazy(tensor):
        raise GXError("The model has lazy layers with no weights yet. Train it, load it or call it once first.")
    # Buffers may be written to, and what was made in inference mode cannot enter a backward pass.
    shared = isinstance(tensor, nn.Parameter) and not tensor.is_inference()
    return tensor.detach() if shared else tensor.detach().clone()


def _do_nothing(*args: object, **kwargs: object) -> None:
    pass
