"""What a measure or an output is: a reader of explanations."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.callbacks.hooks import GXCallback
from lightning_gx.explanation import Explanation
from lightning_gx.probe.probe import Probe

if TYPE_CHECKING:
    from lightning_gx.callbacks.explainers.base import Explainer


@dataclass(frozen=True)
class Part:
    """Some graphs of an epoch, with their explanations.

    Attributes:
        probe: Runs the model on these graphs, for example with other features.
        index: `[graphs]`, on the CPU: each graph's position in its data set, ascending.
        order: `[graphs]`, on the CPU: each graph's place in the seeded order that all explainers draw from.
        explanations: By explainer. Each holds at least the reader's `target`: use `scores_for`. An explainer
            whose `max_graphs` is used up is absent.
        epoch: For names and the run's folder. Results go to it in `finish` only.
        explainers: Those that made the explanations, for a measure that runs them again.
    """

    probe: Probe
    index: Tensor
    order: Tensor
    explanations: dict[str, Explanation]
    epoch: Epoch
    explainers: dict[str, "Explainer"] = field(default_factory=dict)

    @property
    def graphs(self) -> Batch:
        """On the model's device."""
        return self.probe.graphs

    @property
    def logits(self) -> Tensor:
        """`[graphs, classes]`."""
        return self.probe.logits

    @property
    def predicted(self) -> Tensor:
        """`[graphs]`."""
        return self.probe.logits.argmax(1)

    @property
    def labels(self) -> Tensor:
        """`[graphs]`. Raises if the graphs have none."""
        return self.probe.labels


class Reader(GXCallback):
    """A callback that reads every explainer's results. It keeps no state, so DDP needs nothing of it.

    `read` is also tried on a few graphs before training, so that a set-up that cannot work fails early. That
    record is thrown away, and `part.epoch.rehearsal` is true.

    Attributes:
        target: The classes that it needs explained.
        stages: Where it runs: "val", "test", "predict".
        last: Whether it finishes after the other readers and the verdict, to use their results.
    """

    target: Literal["predicted", "label", "all"] = "predicted"
    stages: tuple[str, ...] = ("val", "test")
    last: bool = False

    def read(self, part: Part) -> Any:
        """Reduce a part to a small record that can be pickled, on the CPU; None for nothing."""
        raise NotImplementedError

    def finish(self, records: list[Any], epoch: Epoch) -> None:
        """Give `epoch` the results. Runs on rank 0, with the records of all ranks in no set order."""
        raise NotImplementedError
