"""A model under examination."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from lightning_gx import batches, segments
from lightning_gx.errors import GXError
from lightning_gx.probe import habits, operations, outputs, rules, shortcuts, tape
from lightning_gx.probe.adapter import Adapter, shallow_copy
from lightning_gx.probe.embedding import Embedding
from lightning_gx.probe.shield import shielded

# On a CPU the activations should stay in the cache; a GPU needs large passes to be busy.
CPU_NODES_PER_PASS, GPU_NODES_PER_PASS = 6144, 131072
STRUCTURE = ("x", "edge_index", "batch", "ptr")

_observed: WeakKeyDictionary[nn.Module, tuple[int, habits.Habits]] = WeakKeyDictionary()


def nodes_per_pass(device: torch.device) -> int:
    return CPU_NODES_PER_PASS if device.type == "cpu" else GPU_NODES_PER_PASS


@dataclass(frozen=True)
class Pass:
    """One forward pass: `output` `[graphs, 1 or classes]` is the model's own logits."""

    output: Tensor
    tape: tape.Tape | None

    @property
    def logits(self) -> Tensor:
        return outputs.two_sided(self.output)


class Subject:
    """Maps graphs and continuous node features to logits, for any model. Get one from `examine`."""

    def __init__(self, model: nn.Module, adapter: Adapter) -> None:
        self.model, self.adapter = model, adapter
        weight = next((weight for weight in model.parameters() if weight.is_floating_point()), torch.empty(0))
        self.dtype, self.device = weight.dtype, weight.device
        matrices: dict = {}
        self._has_embeddings = False
        for path, module in model.named_modules():
            self._has_embeddings |= isinstance(module, nn.Embedding | nn.EmbeddingBag)
            if module is not model and not isinstance(module, torch.jit.ScriptModule):
                shortcuts.speed_up(module, matrices)
                tape.watch(module, path, whole=operations.passes_messages(module) or rules.rule_for(module) is not None)
        self._call = adapter.caller(model)
        self._embedded: dict[int, torch.Size] | None = None  # The shape per node of each embedding.
        self._kind = adapter.output
        self._may_squash = adapter.output != "logits"
        self._habits = habits.Habits()

    def meet(self, graphs: Batch) -> None:
        """Learn the model's habits on the smallest of these graphs, unless they are known."""
        how = id(self.adapter.call)
        if _observed.get(self.model, (None,))[0] != how:
            pair = batches.take(graphs, [int(segments.sizes(graphs).argmin())] * 2)
            features = self.features(pair)[: len(pair.x) // 2]
            _observed[self.model] = how, habits.observe(lambda both: self.run(pair, both).output, features)
        self._habits = _observed[self.model][1]

    @property
    def nodes_per_pass(self) -> int:
        return 1 if self._habits.mixes_graphs else nodes_per_pass(self.device)

    def passes(self, sizes: Tensor) -> tuple[Tensor, ...]:
        """Positions in `sizes`, cut into consecutive runs of about `nodes_per_pass` nodes, or of one graph."""
        sizes = sizes.cpu()
        total = int(sizes.sum())
        step = -(-total // max(1, round(total / self.nodes_per_pass)))  # Equal runs, with no small one left over.
        _, counts = ((sizes.cumsum(0) - sizes) // step).unique_consecutive(return_counts=True)
        return torch.arange(len(sizes)).split(counts.tolist())

    @property
    def embeds(self) -> bool:
        """Whether the features are embeddings of `x`, and not `x` itself."""
        return self._embedded is not None

    def features(self, graphs: Batch) -> Tensor:
        """`[nodes, F]`: `x`, or where `x` holds integers, the vectors that the model makes of them."""
        x = graphs.x
        if x.is_floating_point() and not self._has_embeddings:
            return x.reshape(len(x), -1).to(self.dtype)
        graphs = self._own(graphs, x.to(self.dtype, copy=True) if x.is_floating_point() else x.clone())
        with torch.no_grad(), Embedding(graphs.x) as embedding:
            self._result(graphs)
        found = embedding.used
        if not found or any(len(vectors) != len(x) for vectors in found.values()):
            raise GXError(
                "Could not find where the model turns x into one vector per node. Embed x with nn.Embedding, or "
                "give the graphs floating-point features."
            )
        self._embedded = {number: vectors.shape[1:] for number, vectors in found.items()}
        return torch.cat([vectors.reshape(len(x), -1) for vectors in found.values()], 1)

    def run(self, graphs: Batch, features: Tensor, record: bool = False, shallow: bool = False) -> Pass:
        """A forward pass with `features` in place of the graphs' own. The model may overwrite `features`."""
        recording = tape.Tape(features, shallow) if record or self._may_squash else None
        with ExitStack() as stack:
            vectors: dict[int, Tensor] = {}
            if self._habits.needs_taming:
                stack.enter_context(habits.Tamed())
            if self._embedded is not None:
                x = graphs.x.to(self.dtype if graphs.x.is_floating_point() else graphs.x.dtype, copy=True)
                stack.enter_context(Embedding(x, vectors))
            if recording:
                stack.enter_context(recording)
            if self._embedded is None:
                x = features.clone() if features.is_leaf and features.requires_grad else features
                x = x if graphs.x.dim() == 2 else x.view(graphs.x.shape)
            else:
                parts = features.split([shape.numel() for shape in self._embedded.values()], 1)
                for (number, shape), part in zip(self._embedded.items(), parts):
                    vectors[number] = part.reshape(-1, *shape).clone()
                x = vectors.get(0, x)
            result = self._result(self._own(graphs, x))
            return Pass(self._logits(result, graphs, recording), recording)

    def _own(self, graphs: Batch, x: Tensor) -> Batch:
        """A batch that the model may change, in the model's precision: Lightning does not cast a PyG batch."""
        copies = {
            key: value.to(self.dtype if value.is_floating_point() else value.dtype, copy=True)
            for key, value in graphs._store.items()
            if isinstance(value, Tensor) and key not in STRUCTURE
        }
        return shallow_copy(graphs, **copies, x=x)

    def _result(self, graphs: Batch) -> Tensor:
        try:
            return self.adapter.prediction(self._call(graphs))
        except (TypeError, AttributeError, ValueError) as error:
            if isinstance(error, GXError):
                raise
            raise GXError(
                f"Calling {type(self.model).__name__} failed ({type(error).__name__}: {error}). If it is not called as "
                "forward(data) or forward(x, edge_index, batch, ...), add ModelAdapter(call=lambda model, batch: ...)."
            ) from error

    def _logits(self, result: Tensor, graphs: Batch, recording: tape.Tape | None) -> Tensor:
        step = recording.step_of(result) if recording and self._may_squash else None
        found = outputs.before_squash(step)
        if self._kind == "auto" and step and not found and outputs.mixes_probabilities(step):
            self._kind = "probs"
        kind, task = self._kind, self.adapter.task
        self._may_squash = found is not None  # Later passes need no tape to find their logits.
        output = outputs.per_graph(found[0] if found else result, graphs.num_graphs, len(graphs.x))
        if task is not None:
            if not 0 <= task < output.shape[1]:
                raise GXError(f"ModelAdapter(task={task}) is not one of the model's {output.shape[1]} outputs.")
            output = output[:, task : task + 1]
        elif found and "sigmoid" in found[1] and output.shape[1] > 1:
            raise GXError(
                f"The model ends in {output.shape[1]} sigmoids, which are separate tasks and not classes. Choose one "
                "with ModelAdapter(task=...)."
            )
        return outputs.from_probabilities(output, kind) if not found and kind in ("probs", "log_probs") else output


@contextmanager
def examine(model: nn.Module, adapter: Adapter | None = None) -> Iterator[Subject]:
    """The model as a `Subject`; when the block ends, however it ends, the model is as it was."""
    if not isinstance(model, nn.Module):
        raise GXError(f"Expected a torch.nn.Module to explain, not {type(model).__name__}.")
    model = getattr(model, "_orig_mod", model)
    with shielded(model):
        yield Subject(model, adapter or Adapter())
