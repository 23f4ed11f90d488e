"""Class separability as a callback."""

from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from lightning_gx.callbacks.base import Part, Reader
from lightning_gx.callbacks.epoch import Epoch, Score
from lightning_gx.errors import GXError
from lightning_gx.metrics import separability as metric
from lightning_gx.metrics.separability import KS, TopNodes

HISTOGRAM_K = 25
CONCEPTS_DRAWN = 8


class _Record(NamedTuple):
    first_index: int
    attribute_names: list[str]
    tops: dict[str, TopNodes]


class _Result(NamedTuple):
    """One explainer's samples for the histograms by class, and distances `[pairs, ks, attributes]`."""

    samples: list[np.ndarray]
    distances: np.ndarray


class Separability(Reader):
    """How far apart the classes lie in the attributes of the nodes that an explainer ranks highest.

    In the correctly classified graphs, the top k = 5, 10, ..., 50 nodes are pooled by class. For each class
    pair and attribute, the 1-Wasserstein distance is averaged over k, and then over each concept's attributes
    (Jaume et al. 2021). Logs `separability_max` and `separability_avg` over the concepts, summed over the
    pairs. Graphs need `attributes` `[nodes, A]`. Class pairs are in the order (0, 1), (0, 2), ..., (1, 2).

    Args:
        concepts: Each concept's attributes, by name or column number. By default the datamodule's concepts,
            else each attribute is one.
        prior: For each concept, how much it should tell each class pair apart. Adds `separability_corr`,
            Pearson's r between the prior and the concepts' scores.
        risk: A weight for each class pair, or "ordered" for |i − j|. Adds each measure with `_risk`.
        attribute_names: The columns of `attributes`, if the datamodule does not name them.
        class_names: If the datamodule does not name them.
    """

    def __init__(
        self,
        concepts: dict[str, list[str | int]] | None = None,
        prior: dict[str, list[float]] | None = None,
        risk: list[float] | Literal["ordered"] | None = None,
        attribute_names: list[str] | None = None,
        class_names: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.concepts, self.prior, self.risk = concepts, prior, risk
        self.attribute_names, self.class_names = attribute_names, class_names

    def read(self, part: Part) -> _Record:
        attributes = getattr(part.graphs, "attributes", None)
        if not torch.is_tensor(attributes) or attributes.dim() != 2 or len(attributes) != part.graphs.num_nodes:
            raise GXError(
                "Separability needs `attributes`, a tensor [nodes, attributes], on every graph. "
                "Add it, or remove this callback."
            )
        width = attributes.shape[1]
        names = self.attribute_names or part.epoch.about("attribute_names") or list(map(str, range(width)))
        if len(names) != width:
            raise GXError(f"There are {len(names)} attribute names for {width} columns of `attributes`.")
        # Checked here too, so that a mistake shows before training.
        self._weights(self._columns(names, part.epoch), part.logits.shape[1])
        tops = {}
        for name, explanation in part.explanations.items():
            scores = explanation.scores_for(part.predicted)
            top = metric.top_nodes(scores, attributes, part.graphs, part.predicted, part.labels, KS[-1])
            tops[name] = TopNodes(*(tensor.cpu() for tensor in top))
        return _Record(int(part.index[0]), list(names), tops)

    def finish(self, records: list[_Record], epoch: Epoch) -> None:
        import pandas as pd

        if not records:
            return
        records = sorted(records, key=lambda record: record.first_index)
        names, classes = records[0].attribute_names, epoch.class_names(self.class_names)
        concepts = self._columns(names, epoch)
        prior, risk = self._weights(concepts, len(classes))
        pairs = [f"{first} vs {second}" for first, second in combinations(classes, 2)]
        results, summary, by_k = {}, [], []
        for explainer in (name for name in epoch.seconds if any(name in record.tops for record in records)):
            tops = [record.tops[explainer] for record in records if explainer in record.tops]
            samples = metric.class_samples(TopNodes(*map(torch.cat, zip(*tops))), len(classes))
            distances = metric.class_distances(samples, KS)
            results[explainer] = _Result([sample[:, :HISTOGRAM_K].copy() for sample in samples], distances)
            curves = metric.concept_means(distances, list(concepts.values()))
            scores = metric.mean_over_k(curves, KS)
            statistics = metric.pair_statistics(scores, prior)
            for measure, value in metric.totals(statistics, risk).items():
                epoch.scores[measure, explainer] = Score(value)
            _note_gaps(epoch, dict(zip(classes, samples)), dict(zip(concepts, scores.T)))
            columns = dict(zip(concepts, scores.T)) | {f"separability_{n}": v for n, v in statistics.items()}
            summary.append(pd.DataFrame({"explainer": explainer, "class_pair": pairs, **columns}))
            index = pd.MultiIndex.from_product(
                [[explainer], pairs, KS, list(concepts)], names=["explainer", "class_pair", "k", "concept"]
            )
            by_k.append(pd.DataFrame({"separability": curves.ravel()}, index).reset_index())
        if not results:
            return
        epoch.tables["separability"] = pd.concat(summary, ignore_index=True)
        if epoch.stage == "test":  # The figures take seconds, too long for every validation epoch.
            epoch.tables["separability_by_k"] = pd.concat(by_k, ignore_index=True)
            for name, figure in _figures(results, concepts, names, classes, pairs).items():
                if epoch.about("synthetic"):
                    figure.suptitle(f"{figure.get_suptitle()} (synthetic data)")
                epoch.figures[name] = figure

    def _columns(self, names: list[str], epoch: Epoch) -> dict[str, list[int]]:
        """Each concept's columns of `attributes`."""
        concepts = self.concepts or epoch.about("concepts") or {name: [name] for name in names}
        numbers: dict[str | int, int] = {key: n for n, name in enumerate(names) for key in (name, n)}
        for concept, attributes in concepts.items():
            if not attributes or any(attribute not in numbers for attribute in attributes):
                raise GXError(
                    f"The concept {concept!r} lists {attributes}. List some of these attributes, by name "
                    f"or by column number from 0: {', '.join(names)}."
                )
        return {concept: [numbers[key] for key in attributes] for concept, attributes in concepts.items()}

    def _weights(self, concepts: dict[str, Any], classes: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The prior `[pairs, concepts]` and the risk `[pairs]`."""
        steps = [second - first for first, second in combinations(range(classes), 2)]
        risk = steps if isinstance(self.risk, str) and self.risk == "ordered" else self.risk
        if self.prior is not None and (set(self.prior) != set(concepts) or len(concepts) < 2):
            raise GXError(
                f"`prior` must cover the concepts {list(concepts)}, and a correlation needs at least two; "
                f"it has {list(self.prior)}."
            )
        for values in (*(self.prior or {}).values(), *([] if risk is None else [risk])):
            if np.shape(values) != (len(steps),) or not np.isfinite(values).all():
                raise GXError(
                    f"`risk` and each list in `prior` need {len(steps)} number(s), one per pair of the "
                    f"{classes} classes in the order (0, 1), (0, 2), ..., (1, 2), ...; got {values}."
                )
        prior = None if self.prior is None else np.array([self.prior[name] for name in concepts], float).T
        return prior, None if risk is None else np.array(risk, float)


def _note_gaps(epoch: Epoch, samples: dict[str, np.ndarray], scores: dict[str, np.ndarray]) -> None:
    """Say why the totals are undefined, if they are."""
    if absent := [name for name, sample in samples.items() if not len(sample)]:
        cause = f"no explained graph of {', '.join(absent)} is classified correctly"
    elif unmeasured := [concept for concept, values in scores.items() if np.isnan(values).any()]:
        cause = f"a class's top nodes all lack a measurement of {', '.join(unmeasured)}"
    else:
        return
    note = f"Separability has no totals, because {cause}. Its table holds the scores that are defined."
    if note not in epoch.notes:
        epoch.notes.append(note)


def _figures(
    results: dict[str, _Result],
    concepts: dict[str, list[int]],
    names: list[str],
    classes: list[str],
    pairs: list[str],
) -> dict[str, Any]:
    """The two figures, for each concept's best attribute: the one with the highest mean over the pairs."""
    from lightning_gx.plots.separability import Panel, class_histograms, separability_curves

    merits = {
        explainer: np.nan_to_num(metric.mean_over_k(result.distances, KS)).mean(axis=0)
        for explainer, result in results.items()
    }
    overall = sum(merits.values(), np.zeros(len(names)))
    drawn = sorted(concepts, key=lambda concept: -overall[concepts[concept]].max())[:CONCEPTS_DRAWN]
    histograms: dict[str, dict[str, Panel]] = {explainer: {} for explainer in results}
    curves: dict[str, dict[str, Panel]] = {explainer: {} for explainer in results}
    for explainer, (samples, distances) in results.items():
        for concept in filter(drawn.__contains__, concepts):
            best = max(concepts[concept], key=merits[explainer].__getitem__)
            histograms[explainer][concept] = Panel(names[best], [sample[..., best] for sample in samples])
            curves[explainer][concept] = Panel(names[best], list(distances[..., best]))
    return {
        "separability_histograms": class_histograms(histograms, classes, HISTOGRAM_K),
        "separability_curves": separability_curves(curves, pairs, KS),
    }
