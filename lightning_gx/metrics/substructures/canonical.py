"""One node order and one name for all drawings of a small graph with node labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from lightning_gx.metrics.substructures.graphs import Fragment


def canonical(fragment: Fragment) -> Fragment:
    """Renumber the nodes so that two fragments are equal exactly when they are isomorphic."""
    forms = []
    for place in _orders(_ranks(fragment.labels), fragment.neighbours()):
        edges = ((min(place[a], place[b]), max(place[a], place[b]), kind) for a, b, kind in fragment.edges)
        forms.append(tuple(sorted(edges)))
    return Fragment(tuple(sorted(fragment.labels)), min(forms))


def describe(fragment: Fragment) -> str:
    """List the edges by label, as in ``N -- O#1, N -- O#2``; a label that repeats is numbered."""
    total = Counter(fragment.labels)
    names = [
        label if total[label] == 1 else f"{label}#{fragment.labels[: node + 1].count(label)}"
        for node, label in enumerate(fragment.labels)
    ]
    return ", ".join(f"{names[a]} -- {names[b]}" for a, b, _ in fragment.edges)


def _orders(colours: list[int], around: list[set[int]]) -> Iterator[list[int]]:
    """Yield each node's place, for every way of breaking the ties that neighbours' colours cannot break."""
    while True:
        refined = _ranks([(colours[n], *sorted(colours[m] for m in near)) for n, near in enumerate(around)])
        if refined == colours:
            break
        colours = refined
    tied = min((colour for colour, count in Counter(colours).items() if count > 1), default=None)
    if tied is None:
        yield colours
        return
    tried: list[int] = []
    for node in (n for n, colour in enumerate(colours) if colour == tied):
        # Nodes with the same neighbours can be swapped, so one of them is enough: stars stay cheap.
        if not any(around[node] - {twin} == around[twin] - {node} for twin in tried):
            tried.append(node)
            yield from _orders(_ranks([(colour, n != node) for n, colour in enumerate(colours)]), around)


def _ranks(values: Sequence[Any]) -> list[int]:
    rank = {value: position for position, value in enumerate(sorted(set(values)))}
    return [rank[value] for value in values]
