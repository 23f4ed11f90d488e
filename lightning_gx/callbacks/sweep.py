"""One pass over one loader on one rank: collect graphs, explain them, and let the readers read."""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from lightning_gx import batches, segments
from lightning_gx.callbacks.base import Part, Reader
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.explanation import Explanation
from lightning_gx.probe import inputs
from lightning_gx.probe.adapter import Adapter
from lightning_gx.probe.probe import Probe
from lightning_gx.probe.subject import Subject, examine, nodes_per_pass


@dataclass
class Tally:
    """What a sweep leaves behind; small, and sent between ranks."""

    records: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))
    pictured: list[tuple[int, Explanation]] = field(default_factory=list)
    seconds: Counter[str] = field(default_factory=Counter)
    explained: Counter[str] = field(default_factory=Counter)
    skipped: list[dict[str, Any]] = field(default_factory=list)
    num_graphs: int = 0
    num_classes: int = 0

    @classmethod
    def merged(cls, tallies: list["Tally"]) -> "Tally":
        total = cls(num_graphs=sum(t.num_graphs for t in tallies), num_classes=max(t.num_classes for t in tallies))
        for tally in tallies:
            for reader, records in tally.records.items():
                total.records[reader] += records
            total.pictured += tally.pictured
            total.skipped += tally.skipped
            total.seconds.update(tally.seconds)
            total.explained.update(tally.explained)
        return total

    def skip(self, graphs: Batch, rows: Tensor, index: Tensor, reason: str) -> None:
        """Note that the graphs at `rows` of the batch, and at `index` in the data set, are left out."""
        for row, position in zip(rows.tolist(), index.tolist()):
            known = {key: graphs[key][row] if key in graphs else position for key in ("row", "graph_id")}
            known = {key: value.tolist() if isinstance(value, Tensor) else value for key, value in known.items()}
            self.skipped.append(known | {"reason": reason})

    def report(self, epoch: Epoch) -> None:
        from lightning_gx.plots.canvas import same_size

        epoch.num_graphs, epoch.num_classes = self.num_graphs, self.num_classes
        epoch.seconds = {name: self.seconds[name] / count for name, count in self.explained.items() if count}
        epoch.skipped = sorted(self.skipped, key=lambda entry: str(entry["row"]).zfill(12))
        for reason, count in Counter(entry["reason"] for entry in epoch.skipped).items():
            epoch.notes.append(f"{count} graphs were left out: {reason}.")
        for _, explanation in sorted(self.pictured, key=lambda pair: pair[0]):
            try:
                picture = explanation.draw(class_names=epoch.class_names())
                epoch.heatmaps.setdefault(explanation.explainer, []).append(picture)
            except Exception as error:  # A picture is not worth a training run.
                epoch.notes.append(f"A heat map could not be drawn ({type(error).__name__}: {error}).")
        epoch.heatmaps = {name: same_size(pictures) for name, pictures in epoch.heatmaps.items()}


class Sweep:
    """Graphs wait until they fill a pass, so that small batches and a thin sample cost no more per graph."""

    def __init__(self, epoch: Epoch, explainers: list[Explainer], readers: list[Reader], adapter: Adapter) -> None:
        self.epoch, self.readers, self._adapter = epoch, readers, adapter
        self.tally = Tally(explained=Counter({explainer.name: 0 for explainer in explainers}))
        self._explainers = explainers
        self._pictures = {one: 0 if epoch.stage == "predict" else one.num_pictures for one in explainers}
        # With no reader, only the graphs that are drawn need explaining.
        self._limits = {
            one: min(one.limit(epoch.stage), math.inf if readers else self._pictures[one]) for one in explainers
        }
        self._limit = max(self._limits.values(), default=math.inf if readers else 0)
        targets = {reader.target for reader in readers}
        self._target: str = targets.pop() if len(targets) == 1 else "all"
        self._waiting: list[tuple[Batch, Tensor, Tensor]] = []

    @property
    def has_work(self) -> bool:
        return self._limit > 0

    @property
    def is_full(self) -> bool:
        nodes = sum(len(graphs.batch) for graphs, _, _ in self._waiting)
        return bool(nodes) and nodes >= 0.8 * nodes_per_pass(self._waiting[0][0].batch.device)

    def add(self, graphs: Batch, rows: Tensor, index: Tensor, places: Tensor) -> None:
        """Keep a copy of the graphs at `rows` that any explainer wants."""
        wanted = places < self._limit
        empty = wanted & (segments.sizes(graphs).cpu()[rows] == 0)
        self.tally.skip(graphs, rows[empty], index[empty], "no nodes")
        wanted &= ~empty
        if wanted.any():
            self._waiting.append((inputs.private(graphs, rows[wanted]), index[wanted], places[wanted]))

    def explain(self, model: nn.Module) -> None:
        """Explain the graphs that wait, and hand them to the readers."""
        if not self._waiting:
            return
        waiting, self._waiting = self._waiting, []
        with examine(model, self._adapter) as subject:
            graphs = batches.concat([part[0] for part in waiting]).to(subject.device)
            subject.meet(graphs)
            index, places = (torch.cat([part[column] for part in waiting]) for column in (1, 2))
            # Between two of these bounds, graphs need the same explainers and classes.
            bounds = [*self._limits.values(), *(self._pictures.values() if self._target != "all" else ())]
            tiers = (places[:, None] >= torch.tensor(bounds, dtype=torch.float64)).sum(1)
            for tier in tiers.unique():
                members = (tiers == tier).nonzero().flatten()
                for run in subject.passes(segments.sizes(graphs).cpu()[members]):
                    rows = members[run]
                    chosen = graphs if len(rows) == len(index) else batches.take(graphs, rows)
                    self._explain_part(subject, chosen, index[rows], places[rows])

    def _explain_part(self, subject: Subject, graphs: Batch, index: Tensor, places: Tensor) -> None:
        first = int(places.min())
        explainers = {one.name: one for one in self._explainers if first < self._limits[one]}
        started = _clock(subject.device)
        probe = Probe(subject, graphs, shallow=all(one.reach == Reach.HEAD for one in explainers.values()))
        forward = _clock(subject.device) - started
        explanations, seconds = {}, {}
        finite, reason = probe.logits.isfinite().all(1), "the model gave NaN or infinity"
        # The input's gradient passes every layer, so the others find theirs ready.
        for explainer in sorted(explainers.values(), key=lambda one: -one.reach):
            if not finite.all():
                break
            started = _clock(subject.device) + probe.seconds_saved
            explanation = explainer.run(
                probe, probe.targets("all" if first < self._pictures[explainer] else self._target)
            )
            seconds[explainer.name] = forward + _clock(subject.device) + probe.seconds_saved - started
            explanations[explainer.name] = explanation
            finite = segments.total(~explanation.scores.isfinite().all(1), graphs) == 0
            reason = f"{explainer.name} gave NaN or infinity"
        if not finite.all():
            kept, lost = (rows.cpu().nonzero().flatten() for rows in (finite, ~finite))
            self.tally.skip(graphs, lost, index[lost], reason)
            if len(kept):
                self._explain_part(subject, batches.take(graphs, kept), index[kept], places[kept])
            return
        self.tally.seconds.update(seconds)
        self._read(
            Part(
                probe,
                index,
                places,
                {name: explanations[name] for name in explainers},
                self.epoch,
                explainers,
            )
        )

    def _read(self, part: Part) -> None:
        tally = self.tally
        tally.num_graphs += len(part.index)
        tally.num_classes = self.epoch.num_classes = part.logits.shape[1]
        for name, explanation in part.explanations.items():
            tally.explained[name] += len(part.index)
            for row in (part.order < self._pictures[part.explainers[name]]).nonzero().flatten().tolist():
                tally.pictured.append((int(part.order[row]), explanation[row].cpu()))
        for number, reader in enumerate(self.readers):
            if (record := reader.read(part)) is not None:
                tally.records[number].append(record)


def _clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
