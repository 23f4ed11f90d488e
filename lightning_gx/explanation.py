"""The result of an explainer."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import batches
from lightning_gx.errors import GXError

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch_geometric.explain import Explanation as PyGExplanation

MOST_DRAWN = 6  # Classes side by side; the most probable ones.


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Node scores for a batch of graphs. `explanation[i]` is one graph's.

    Attributes:
        scores: `[nodes, K]`, raw. K is the number of classes for `target="all"`, else 1.
        targets: `[graphs, K]`, the class that each column explains.
        logits: `[graphs, classes]`.
        graphs: The batch.
        explainer: The explainer's name.
        edge_scores: `[edges, K]`, where the method has them.
    """

    scores: Tensor
    targets: Tensor
    logits: Tensor
    graphs: Batch
    explainer: str
    edge_scores: Tensor | None = None

    @property
    def predicted(self) -> Tensor:
        """The predicted classes, `[graphs]`."""
        return self.logits.argmax(1)

    def scores_for(self, classes: Tensor) -> Tensor:
        """The scores `[nodes]` for one class per graph, `classes` `[graphs]`, which must be among the targets."""
        wanted = self.targets == classes[:, None]
        if not wanted.any(1).all():
            raise GXError('These classes were not explained. Explain with target="all".')
        return self.scores.gather(1, wanted.byte().argmax(1, keepdim=True)[self.graphs.batch]).squeeze(1)

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, index: int) -> "Explanation":
        index = range(len(self))[index]
        nodes = slice(*self.graphs.ptr[index : index + 2].tolist())
        edges = slice(*self.graphs._slice_dict["edge_index"][index : index + 2].tolist())
        return replace(
            self,
            scores=self.scores[nodes].clone(),
            targets=self.targets[index : index + 1],
            logits=self.logits[index : index + 1],
            graphs=batches.take(self.graphs, [index]),
            edge_scores=None if self.edge_scores is None else self.edge_scores[edges].clone(),
        )

    def cpu(self) -> "Explanation":
        return replace(
            self,
            scores=self.scores.cpu(),
            targets=self.targets.cpu(),
            logits=self.logits.cpu(),
            graphs=self.graphs.clone().cpu() if self.scores.device.type != "cpu" else self.graphs,
            edge_scores=None if self.edge_scores is None else self.edge_scores.cpu(),
        )

    def to_pyg(self, column: int | None = None) -> "PyGExplanation":
        """PyG's `Explanation` for one column of `scores`; by default the only one, or the predicted class's."""
        from torch_geometric.explain import Explanation as PyGExplanation

        only = self.scores.shape[1] == 1
        columns = self.predicted if column is None and not only else torch.full_like(self.predicted, column or 0)
        node_columns = columns[self.graphs.batch, None]
        result = PyGExplanation(
            node_mask=self.scores.gather(1, node_columns),
            x=self.graphs.x,
            edge_index=self.graphs.edge_index,
            edge_attr=self.graphs.edge_attr,
            batch=self.graphs.batch,
            prediction=self.logits,
            target=self.targets.gather(1, columns[:, None]).squeeze(1),
        )
        if self.edge_scores is not None:
            result.edge_mask = self.edge_scores.gather(1, node_columns[self.graphs.edge_index[0]]).squeeze(1)
        return result

    def draw(self, index: int = 0, class_names: Sequence[str] | None = None) -> "Image":
        """One graph's heat maps, side by side, with a colour scale, the label and the prediction."""
        from lightning_gx.plots.heatmap import draw

        one = self[index].cpu()
        graph, probabilities = one.graphs.get_example(0), one.logits[0].float().softmax(0)
        names = list(class_names or (f"class {number}" for number in range(len(probabilities))))
        caption = [self.explainer, *([str(one.graph_ids[0])] if "graph_id" in graph else [])]
        if isinstance(graph.y, Tensor) and graph.y.numel() == 1 and graph.y.item() in range(len(names)):
            caption.append(f"label: {names[int(graph.y)]}")
        caption.append(f"predicted: {names[int(one.predicted)]} ({probabilities.max():.2f})")
        columns = probabilities[one.targets[0]].argsort(descending=True)[:MOST_DRAWN].sort().values
        titles = [names[target] for target in one.targets[0, columns].tolist()]
        return draw(graph, one.scores[:, columns].float().numpy(), titles, "  ·  ".join(caption))

    @property
    def graph_ids(self) -> list:
        """The user's identifiers, or else the graphs' places in the batch."""
        ids = self.graphs.graph_id if "graph_id" in self.graphs else range(len(self))
        return ids.tolist() if isinstance(ids, Tensor) else list(ids)

    def __repr__(self) -> str:
        return f"Explanation({self.explainer!r}, graphs={len(self)}, scores={list(self.scores.shape)})"

    def _repr_png_(self) -> bytes:
        """In a notebook, the first graph."""
        buffer = io.BytesIO()
        self.draw().save(buffer, "png")
        return buffer.getvalue()
