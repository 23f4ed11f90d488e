"""From what a model returns to logits `[graphs, classes]`."""

import torch
from torch import Tensor

from lightning_gx.errors import GXError
from lightning_gx.probe import operations
from lightning_gx.probe.tape import Step

# What may stand between a softmax and the model's result.
AFTER_SQUASH = operations.RESHAPES | operations.COPIES | {"log", "exp", "clamp", "clamp_min", "clip", "add"}
MIXING = operations.RESHAPES | operations.COPIES | {"add", "rsub", "mul", "div", "mean", "sum", "stack", "cat"}


def before_squash(result: Step | None) -> tuple[Tensor, str] | None:
    """If the final operation is a softmax or sigmoid: the logits that entered it, and its name."""
    step, reshapes = result, []
    while step is not None and step.name in AFTER_SQUASH and len(step.inputs) == 1:
        if step.name in operations.RESHAPES:
            reshapes.append(step)
        step = step.inputs[0]
    if result is None or step is None or step.name not in operations.SQUASHES:
        return None
    logits = step.inputs[0].value
    if "softmax" in step.name and result.value.numel() != logits.numel():
        raise GXError(
            "The model returns only some columns of a softmax. Return all of them, for example with "
            "ModelAdapter(call=...)."
        )
    for reshape in reversed(reshapes):
        logits = reshape.repeat(logits)
    return logits, step.name


def mixes_probabilities(step: Step) -> bool:
    """Whether every path back ends in a softmax or sigmoid, as in an ensemble's mean or in (1 - p, p)."""
    if step.name in ("softmax", "sigmoid"):
        return True
    return step.name in MIXING and all(map(mixes_probabilities, step.inputs))


def per_graph(output: Tensor, num_graphs: int, num_nodes: int) -> Tensor:
    """`[graphs, outputs]`, undoing a `squeeze`."""
    if output.dim() <= 1 and (num_graphs == 1 or len(output.view(-1)) == num_graphs):
        return output.reshape(num_graphs, -1)
    if output.dim() == 2 and len(output) == num_graphs:
        return output
    if output.dim() and len(output) == num_nodes:
        raise GXError(
            "The model returns one row per node, and lightning_gx explains predictions for whole graphs. If you "
            "pool outside forward, say so: ModelAdapter(call=lambda model, batch: global_mean_pool(...))."
        )
    raise GXError(
        f"The model returned shape {list(output.shape)} for {num_graphs} graphs, not [graphs] or [graphs, classes]. "
        "Pool with the `batch` vector, or pick the prediction with ModelAdapter(call=...)."
    )


def from_probabilities(output: Tensor, kind: str) -> Tensor:
    """Logits, up to a constant per graph, where the model's own were not on the tape."""
    if output.shape[1] > 1:
        return output.clamp(min=torch.finfo(output.dtype).tiny).log() if kind == "probs" else output
    return torch.logit(output if kind == "probs" else output.exp(), eps=torch.finfo(output.dtype).eps)


def two_sided(output: Tensor) -> Tensor:
    """One logit z counts as (-z/2, z/2)."""
    return torch.cat([-output, output], 1) / 2 if output.shape[1] == 1 else output


def log_odds(logits: Tensor, target: Tensor) -> Tensor:
    """log p_t - log (1 - p_t) per row, without the softmax's saturation."""
    others = logits.scatter(1, target[:, None], -torch.inf)
    return logits.gather(1, target[:, None]).squeeze(1) - others.logsumexp(1)
