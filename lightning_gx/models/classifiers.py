"""The built-in LightningModules: training, scores and optimiser, written once."""

from collections import defaultdict
from collections.abc import Sequence

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import runs
from lightning_gx.errors import GXError, at_least
from lightning_gx.metrics.classification import classification_scores
from lightning_gx.models.networks import GCN, GIN, Network
from lightning_gx.probe.stack import Stack


class GraphClassifier(pl.LightningModule):
    """Logs `{stage}/auroc`, `average_precision`, `accuracy`, `f1` and `loss` over each whole epoch."""

    def __init__(
        self,
        network: Network,
        num_classes: int,
        lr: float,
        weight_decay: float,
        class_weights: Sequence[float] | str | None,
    ) -> None:
        super().__init__()
        at_least(2, num_classes=num_classes)
        self.network, self.num_classes, self.lr, self.weight_decay = network, num_classes, lr, weight_decay
        self.balanced = class_weights == "balanced"
        weights = [1.0] * num_classes if class_weights is None or self.balanced else class_weights
        if isinstance(weights, str) or len(weights) != num_classes:
            raise GXError(f'class_weights is "balanced" or {num_classes} numbers, one per class, not {class_weights}.')
        self.class_weights: Tensor
        self.register_buffer("class_weights", torch.tensor(weights, dtype=torch.float32))
        self._seen: dict[str, dict[int, list[tuple[Tensor, Tensor]]]] = {}

    def forward(self, batch: Batch) -> Tensor:
        """Logits `[graphs, classes]`."""
        return self.network(batch)

    def as_stack(self, graphs: Batch) -> Stack:
        return self.network.as_stack(graphs)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = self._trainer is None or not self.trainer.gradient_clip_val
        return torch.optim.Adam(self.parameters(), self.lr, weight_decay=self.weight_decay, fused=fused)

    def on_train_start(self) -> None:
        if self.balanced:
            with torch.random.fork_rng([]):  # A shuffling loader draws from the global generator.
                labels = torch.cat([batch.y.flatten().long().cpu() for batch in runs.loader_of(self.trainer, "train")])
            labels = torch.cat(runs.gather(self.trainer, labels[: self._real("train", 0)]))
            counts = labels.bincount(minlength=self.num_classes)
            self.class_weights.copy_(len(labels) / (self.num_classes * counts.clamp(min=1)))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        logits, labels = self._step("train", batch, 0)
        return F.cross_entropy(logits, labels, self.class_weights.to(logits.dtype))

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._step("val", batch, dataloader_idx)

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._step("test", batch, dataloader_idx)

    def predict_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Class probabilities `[graphs, classes]`."""
        return self(batch).softmax(1)

    def on_train_epoch_start(self) -> None:
        self._seen.pop("train", None)

    def on_validation_epoch_start(self) -> None:
        self._seen.pop("val", None)

    def on_test_epoch_start(self) -> None:
        self._seen.pop("test", None)

    def on_train_epoch_end(self) -> None:
        self._log_scores("train")

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _step(self, stage: str, batch: Batch, loader: int) -> tuple[Tensor, Tensor]:
        if batch.y is None:
            raise GXError("The graphs have no labels y. To classify unlabelled graphs, use predict.")
        logits, labels = self(batch), batch.y.flatten().long()
        self._seen.setdefault(stage, defaultdict(list))[loader].append((logits.detach(), labels))
        return logits, labels

    def _real(self, stage: str, loader: int) -> int | None:
        return runs.unpadded_count(runs.loader_of(self.trainer, stage, loader))

    def _log_scores(self, stage: str) -> None:
        seen = self._seen.pop(stage, {})
        for loader, steps in seen.items():
            ours = [torch.cat(column)[: self._real(stage, loader)].cpu() for column in zip(*steps)]
            logits, labels = (torch.cat(column) for column in zip(*runs.gather(self.trainer, ours)))
            suffix = runs.loader_suffix(loader, len(seen))
            for name, value in classification_scores(logits, labels, self.class_weights.cpu()).items():
                shown = stage == "val" and name in ("loss", "auroc")
                self.log(f"{stage}/{name}{suffix}", value, prog_bar=shown, sync_dist=True, add_dataloader_idx=False)


class GCNClassifier(GraphClassifier):
    """The GCN+GAP of Pope et al. 2019, with its optimiser.

    Args:
        in_channels: Features per node.
        num_classes: At least 2.
        widths: The graph layers' widths.
        lr: Adam's learning rate.
        weight_decay: Adam's weight decay.
        class_weights: One weight per class in the loss, or "balanced" for the inverse of their training shares.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        widths: Sequence[int] = (128, 256, 512),
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        class_weights: list[float] | str | None = None,
    ) -> None:
        super().__init__(GCN(in_channels, num_classes, widths), num_classes, lr, weight_decay, class_weights)
        self.save_hyperparameters()


class GINClassifier(GraphClassifier):
    """The GIN of Jaume et al. 2021, with its optimiser.

    Args:
        in_channels: Features per node.
        num_classes: At least 2.
        widths: The graph layers' widths.
        head_width: The head's hidden width.
        lr: Adam's learning rate.
        weight_decay: Adam's weight decay.
        class_weights: One weight per class in the loss, or "balanced" for the inverse of their training shares.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        widths: Sequence[int] = (64, 64, 64),
        head_width: int = 128,
        lr: float = 1e-3,
        weight_decay: float = 5e-4,
        class_weights: list[float] | str | None = None,
    ) -> None:
        super().__init__(
            GIN(in_channels, num_classes, widths, head_width), num_classes, lr, weight_decay, class_weights
        )
        self.save_hyperparameters()
