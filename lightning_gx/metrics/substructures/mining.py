"""Pope et al.'s subgraph frequency analysis."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from lightning_gx.metrics.substructures.budget import Budget, OverBudget
from lightning_gx.metrics.substructures.graphs import Fragment, LabelledGraphs

# All searches together get BASE_STEPS + STEPS_PER_NODE * nodes, so time is linear in the data whatever the
# number of fragments. Each fragment first gets a small share of that, which is enough for those with few
# matches and so a high R_e; the others then try again with a larger one.
BASE_STEPS = 20_000_000
STEPS_PER_NODE = 400
FRAGMENT_SHARES = 0.001, 0.03


class Search(Protocol):
    """A set of graphs that can be searched. A *form* is what all copies of a fragment have in common."""

    graphs: LabelledGraphs
    default_nodes: int

    def identify(self, fragment: Fragment) -> Any: ...
    def name(self, form: Any) -> str: ...
    def matches(self, form: Any, budget: Budget) -> np.ndarray: ...


class Finding(NamedTuple):
    """How often a fragment explains a class (``n_e``), and occurs in it (``n_p``) and elsewhere (``n_n``)."""

    explainer: str
    label: int
    substructure: str
    n_e: int
    n_p: int
    n_n: int
    form: Any

    @property
    def ratios(self) -> tuple[float, float, float]:
        """R_e, R_p and R_n: each count over ``n_p + n_n``."""
        total = self.n_p + self.n_n
        return self.n_e / total, self.n_p / total, self.n_n / total


def mine(
    search: Search, y: np.ndarray, salient: Mapping[str, np.ndarray], max_nodes: int, min_count: int
) -> tuple[list[Finding], int]:
    """Count the connected components of salient nodes, as explanations and in the data.

    Args:
        search: The graphs.
        y: Each graph's class.
        salient: For each explainer, whether each node is salient for its graph's class.
        max_nodes: Larger components are left out, as are single nodes.
        min_count: A fragment is kept when it has more matches than this.

    Returns:
        The findings, by explainer, class and falling R_e; and the number of fragments that were left out
        because their search ran over the budget. Counts are never partial.
    """
    identify = cache(search.identify)
    node_class = y[search.graphs.graph_of]
    explained: dict[tuple[str, int], Counter] = {}
    for explainer, on in salient.items():
        for label in np.unique(node_class[on]).tolist():
            forms = explained[explainer, label] = Counter()
            for fragment, count in search.graphs.components(on & (node_class == label), max_nodes).items():
                forms[identify(fragment)] += count

    wanted = _commonest_first(list(explained.values()))
    totals = _count_matches(search, y, wanted)
    findings = []
    for (explainer, label), forms in explained.items():
        rows = [
            Finding(explainer, label, search.name(form), n_e, n_p, totals[form].total() - n_p, form)
            for form, n_e in forms.items()
            if form in totals and totals[form].total() > min_count
            for n_p in [totals[form][label]]
        ]
        findings += sorted(rows, key=lambda row: (-row.ratios[0], -row.n_e, row.substructure))
    return findings, len(wanted) - len(totals)


def _commonest_first(groups: list[Counter]) -> list:
    """Let the explainers and classes take turns, so that one with many fragments cannot use up the budget."""
    turns = [
        (turn, form)
        for forms in groups
        for turn, form in enumerate(sorted(forms, key=lambda form: (-forms[form], form)))
    ]
    return list(dict.fromkeys(form for _, form in sorted(turns)))


def _count_matches(search: Search, y: np.ndarray, forms: list) -> dict[Any, Counter[int]]:
    """Return the matches by class of as many fragments as the budget allows."""
    left: float = BASE_STEPS + STEPS_PER_NODE * len(search.graphs.labels)
    totals: dict[Any, Counter[int]] = {}
    for allowance in [share * left for share in FRAGMENT_SHARES]:
        for form in forms:
            if left > 0 and form not in totals:
                budget = Budget(allowance)
                with suppress(OverBudget):  # The caller reports the fragments that have no count.
                    totals[form] = Counter(y[search.matches(form, budget)].tolist())
                left -= allowance - max(budget.left, 0)
    return totals
