"""One `fit`, `validate`, `test` or `predict`: when to explain, and what becomes of the results."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from lightning_gx import runs, segments
from lightning_gx.callbacks import publish
from lightning_gx.callbacks.base import Reader
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.callbacks.explainers.base import Explainer
from lightning_gx.callbacks.explainers.random import Random
from lightning_gx.callbacks.hooks import GXCallback, ModelAdapter
from lightning_gx.callbacks.order import Order
from lightning_gx.callbacks.sweep import Sweep, Tally
from lightning_gx.callbacks.verdict import judge
from lightning_gx.errors import GXError
from lightning_gx.probe import inputs


class Session:
    """Runs the explainers and readers among a Trainer's callbacks, whatever their order."""

    def __init__(self, trainer: Any, callbacks: Sequence[GXCallback]) -> None:
        self._trainer = trainer
        self._explainers = [callback for callback in callbacks if isinstance(callback, Explainer)]
        self._readers = [callback for callback in callbacks if isinstance(callback, Reader)]
        adapters = [callback for callback in callbacks if isinstance(callback, ModelAdapter)]
        _check(self._explainers, self._readers, adapters)
        self._adapter = adapters[0] if adapters else ModelAdapter()
        self._orders: dict[tuple[str, int], Order] = {}
        self._sweeps: dict[int, Sweep] = {}
        self._rehearsal: Sweep | None = None
        self._rehearsed = self._validated = False

    def begin(self, stage: str) -> None:
        trainer = self._trainer
        self._stage, self._sweeps = stage, {}
        if trainer.sanity_checking:
            return
        # The first validation always explains, so that EarlyStopping finds its measure after resuming too.
        everyone = stage != "val" or not self._validated
        self._validated |= stage == "val"
        due = [one for one in self._explainers if everyone or trainer.current_epoch % one.every_n_epochs == 0]
        counts = getattr(trainer, f"num_{stage}_batches")
        self._batch_counts = counts if isinstance(counts, list) else [counts]
        if not due and stage == "val":
            return
        name = f"val/epoch_{trainer.current_epoch:03d}" if stage == "val" else stage
        for number, count in enumerate(self._batch_counts):
            folder = runs.new_folder(trainer, f"{name}_loader_{number}" if len(self._batch_counts) > 1 else name)
            self._sweeps[number] = self._sweep(stage, due, folder)
            if (stage, number) not in self._orders:
                self._orders[stage, number] = Order()
            self._orders[stage, number].restart(runs.loader_of(trainer, stage, number), count, trainer)

    def before_training_batch(self, batch: Any) -> None:
        """Without a sanity check, rehearse on the first training batch."""
        if not self._rehearsed and self._trainer.enable_validation:
            try:
                self._plan_rehearsal(batch)
            except GXError:  # Training batches may have a form of their own, such as pairs of graphs.
                self._rehearsed = True

    def before_batch(self, batch: Any, loader: int) -> None:
        if self._trainer.sanity_checking and not self._rehearsed:
            self._plan_rehearsal(batch)
        elif loader in self._sweeps and self._sweeps[loader].has_work:
            with torch.inference_mode(False):
                graphs = inputs.unpack(batch, self._adapter.label)
                self._sweeps[loader].add(graphs, *self._orders[self._stage, loader].next(graphs))

    def after_batch(self, batch_number: int, loader: int) -> None:
        self.rehearse()
        sweep = self._sweeps.get(loader)
        # Not left to the epoch's end, where another callback may already have swapped averaged weights out.
        if sweep and (sweep.is_full or batch_number + 1 >= self._batch_counts[loader]):
            sweep.explain(self._trainer.lightning_module)

    def rehearse(self) -> None:
        rehearsal, self._rehearsal = self._rehearsal, None
        if rehearsal:
            rehearsal.explain(self._trainer.lightning_module)

    def end(self) -> None:
        trainer, sweeps, self._sweeps = self._trainer, self._sweeps, {}
        for number, sweep in sweeps.items():
            sweep.explain(trainer.lightning_module)
            suffix = runs.loader_suffix(number, len(sweeps))
            with torch.inference_mode(False):
                tally = Tally.merged(runs.gather(trainer, sweep.tally))
                if trainer.is_global_zero:
                    self._finish(sweep, tally)
                    publish.results(sweep.epoch, trainer, suffix)
                scalars = trainer.strategy.broadcast(publish.scalars(sweep.epoch, suffix))
            if self._stage != "predict":
                trainer.lightning_module.log_dict(scalars, sync_dist=True, add_dataloader_idx=False)

    def _finish(self, sweep: Sweep, tally: Tally) -> None:
        epoch = sweep.epoch
        tally.report(epoch)
        if not epoch.num_graphs:
            return
        for last in (False, True):
            if last and epoch.stage == "test" and epoch.scores:
                chance = next((one.name for one in self._explainers if isinstance(one, Random)), None)
                epoch.verdict = judge(epoch, chance)
            for number, reader in enumerate(sweep.readers):
                if reader.last == last:
                    reader.finish(tally.records[number], epoch)

    def _sweep(self, stage: str, explainers: list[Explainer], folder: Path, rehearsal: bool = False) -> Sweep:
        epoch = Epoch(stage, self._trainer.current_epoch, folder, self._trainer.datamodule, rehearsal)
        return Sweep(epoch, explainers, [reader for reader in self._readers if stage in reader.stages], self._adapter)

    def _plan_rehearsal(self, batch: Any) -> None:
        """Try everything on two small graphs, so that a set-up that cannot work fails now."""
        self._rehearsed = True
        with torch.inference_mode(False):
            graphs = inputs.unpack(batch, self._adapter.label)
            smallest = segments.sizes(graphs).cpu().argsort(stable=True)[:2].sort().values
            self._rehearsal = self._sweep("val", self._explainers, Path(self._trainer.default_root_dir), rehearsal=True)
            self._rehearsal.add(graphs, smallest, smallest, torch.zeros_like(smallest))


def _check(explainers: list[Explainer], readers: list[Reader], adapters: list[ModelAdapter]) -> None:
    repeated = [name for name, count in Counter(explainer.name for explainer in explainers).items() if count > 1]
    if repeated:
        raise GXError(f"Two explainers are called {repeated[0]!r}. Remove one, or give it another name with name=.")
    if len(adapters) > 1:
        raise GXError("There is more than one ModelAdapter among the callbacks. Put all the settings in one.")
    idle = [type(reader).__name__ for reader in readers if "predict" not in reader.stages]
    if idle and not explainers:
        raise GXError(f"{idle[0]} reads explanations, but there is no explainer among the callbacks. Add GradCAM().")
