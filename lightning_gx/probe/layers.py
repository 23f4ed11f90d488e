"""Find, on the tape, the graph layers' activations and the pooling that CAM needs."""

from collections import defaultdict

from torch import nn

from lightning_gx.errors import GXError
from lightning_gx.probe import operations
from lightning_gx.probe.operations import passes_messages
from lightning_gx.probe.tape import Step, Tape

BEFORE_ACTIVATION = operations.NORMS | operations.COPIES | operations.DROPOUT | {"add"}
AFFINE = operations.LINEAR | {"matmul", "mm", "batch_norm"}
AFTER_POOLING = AFFINE | operations.RESHAPES | operations.COPIES | {"add", "mul", "div"}


def activations(tape: Tape, model: nn.Module, names: list[str] | None) -> list[tuple[str, Step]]:
    """Each graph layer's name and its output after the activation, in order of execution."""
    paths = {module: path.replace("_orig_mod.", "") for path, module in model.named_modules()}
    if names:
        found = [(paths[module], step) for module, step in tape.results if paths[module] in names]
        if missing := set(names) - {path for path, _ in found}:
            ran = ", ".join(dict.fromkeys(paths[module] for module, _ in tape.results))
            raise GXError(f"No layer named {', '.join(sorted(missing))} ran. These did: {ran}.")
    else:
        # A layer between two sets of nodes, such as AttentiveFP's readout, has no row per node.
        found = [(paths[m], step) for m, step in tape.results if passes_messages(m) and not _is_bipartite(step)]
        scorers = tuple(f"{path}." for module, path in paths.items() if _pools_nodes(module))
        found = [(path, step) for path, step in found if not path.startswith(scorers)]
        if not found:
            raise GXError("The model ran no MessagePassing layer. Name its graph layers with ModelAdapter(layers=...).")
    readers = defaultdict(list)
    for step in tape.steps:
        for source in step.inputs:
            readers[source].append(step)
    return [(path, _activated(step, readers)) for path, step in found]


def has_our_nodes(tape: Tape, step: Step) -> bool:
    """Whether row n is node n. After a layer such as `TopKPooling` it is not, even if every node is kept."""
    moved = {result for module, result in tape.results if _pools_nodes(module)}
    for later in tape.steps if moved else ():
        if not moved.isdisjoint(later.inputs):
            moved.add(later)
    return step not in moved and step.value.dim() > 1 and len(step.value) == len(tape.steps[0].value)


def pooled(tape: Tape, output: Step | None, num_graphs: int) -> tuple[Step, Step]:
    """The nodes' tensor and its pooled form, where the logits are a linear function of a sum or mean."""
    step, head_input = output, output
    while step is not None and len(step.inputs) == 1 and step.name in AFTER_POOLING:
        if step.name == "div" and not isinstance(step.args[0], Step):
            break
        head_input = step.inputs[0] if step.name in AFFINE else head_input
        step = step.inputs[0]
    if step is not None and head_input is not None and _is_sum(step):
        nodes = step.inputs[0]
        if has_our_nodes(tape, nodes) and head_input.value.numel() == num_graphs * nodes.value.shape[-1]:
            return nodes, head_input
    where = f" (it has {step.name!r} in {step.owner})" if step else ""
    raise GXError(
        f"CAM needs one sum or mean pooling followed by a linear head, and this model's head is not that{where}. "
        "Use GradCAM, which works with any head."
    )


def _activated(step: Step, readers: dict[Step, list[Step]]) -> Step:
    while step.name not in operations.ACTIVATIONS:
        same_shape = [reader for reader in readers[step] if reader.value.shape == step.value.shape]
        following = [reader for reader in same_shape if reader.name in operations.ACTIVATIONS]
        if not following and not any(passes_messages(reader.op) for reader in readers[step]):
            following = [
                r for r in same_shape if r.name in BEFORE_ACTIVATION or isinstance(r.op, operations.NORM_LAYERS)
            ]
        if not following:
            break
        step = following[0]
    return step


def _pools_nodes(module: nn.Module) -> bool:
    return any(kind.__module__.startswith("torch_geometric.nn.pool.") for kind in type(module).__mro__)


def _is_bipartite(step: Step) -> bool:
    x = step.argument(0, "x")
    return isinstance(x, tuple | list) and x[0] is not x[1]


def _is_sum(step: Step) -> bool:
    reductions = {value for value in (*step.args, *step.kwargs.values()) if isinstance(value, str)}
    return step.name in operations.AGGREGATIONS and len(step.inputs) == 1 and reductions <= {"sum", "mean"}
