import itertools
import random
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from rdkit import Chem, RDConfig

from lightning_gx.metrics.substructures import labelled, mining
from lightning_gx.metrics.substructures.budget import Budget
from lightning_gx.metrics.substructures.canonical import canonical, describe
from lightning_gx.metrics.substructures.graphs import Fragment, LabelledGraphs, undirected
from lightning_gx.metrics.substructures.labelled import LabelledSearch
from lightning_gx.metrics.substructures.mining import mine
from lightning_gx.metrics.substructures.molecular import MolecularSearch


def with_labels(graph, labels):
    nx.set_node_attributes(graph, dict(zip(graph, labels)), "label")
    return graph


def search_of(graphs):
    union = nx.disjoint_union_all(graphs)
    edges = undirected(np.array(union.edges, dtype=int).reshape(-1, 2).T)
    labels = [union.nodes[node]["label"] for node in union]
    return LabelledSearch(LabelledGraphs(labels, edges, np.array([len(graph) for graph in graphs])))


def least_form(graph):
    """A canonical form by trying every order of the nodes."""
    return min(
        (
            tuple(graph.nodes[node]["label"] for node in order),
            tuple(graph.has_edge(a, b) for a, b in itertools.combinations(order, 2)),
        )
        for order in itertools.permutations(graph)
    )


def fragment_of(graph, order):
    edges = tuple((order.index(a), order.index(b), 0) for a, b in graph.edges)
    return Fragment(tuple(graph.nodes[node]["label"] for node in order), edges)


@pytest.mark.parametrize(("seed", "host_nodes"), [(0, 500), (1, 7)])
def test_counts_equal_brute_force(seed, host_nodes, monkeypatch):
    monkeypatch.setattr(labelled, "HOST_NODES", host_nodes)
    rng = random.Random(seed)
    graphs = [
        with_labels(nx.gnp_random_graph(rng.randint(1, 8), 0.35, rng), rng.choices("ab", k=8)) for _ in range(120)
    ]
    y = [rng.randrange(3) for _ in graphs]
    on = [[rng.random() < 0.6 for _ in graph] for graph in graphs]

    explained, matches = Counter(), Counter()
    for graph, label, mask in zip(graphs, y, on):
        for nodes in nx.connected_components(graph.subgraph(np.flatnonzero(mask).tolist())):
            if 2 <= len(nodes) <= 4:
                explained[label, least_form(graph.subgraph(nodes))] += 1
        for size in (2, 3, 4):
            for nodes in itertools.combinations(graph, size):
                if nx.is_connected(graph.subgraph(nodes)):
                    matches[label, least_form(graph.subgraph(nodes))] += 1
    expected = {
        (label, form): (n_e, matches[label, form], total - matches[label, form])
        for (label, form), n_e in explained.items()
        if (total := sum(matches[other, form] for other in range(3))) > 3
    }

    findings, uncounted = mine(search_of(graphs), np.array(y), {"e": np.concatenate(on)}, 4, 3)
    found = {}
    for row in findings:
        graph = nx.empty_graph(len(row.form.labels))
        graph.add_edges_from(edge[:2] for edge in row.form.edges)
        found[row.label, least_form(with_labels(graph, row.form.labels))] = row.n_e, row.n_p, row.n_n
    assert found == expected
    assert len(findings) == len(expected) > 15
    assert uncounted == 0
    order = [(row.label, -row.n_e / (row.n_p + row.n_n)) for row in findings]
    assert order == sorted(order)


def test_canonical_form_tells_apart_exactly_the_different_graphs():
    rng = random.Random(0)
    graphs = [graph for graph in nx.graph_atlas_g()[2:209] if nx.is_connected(graph)]
    graphs += [nx.cubical_graph(), nx.circulant_graph(8, [1, 4]), nx.star_graph(20), nx.complete_graph(12)]
    forms = set()
    for graph in graphs:
        with_labels(graph, "a" * len(graph))
        own = {canonical(fragment_of(graph, rng.sample(list(graph), len(graph)))) for _ in range(4)}
        assert len(own) == 1
        forms |= own
    assert len(forms) == len(graphs)


def test_a_name_lists_the_edges():
    assert describe(canonical(Fragment(("O", "N", "O"), ((0, 1, 0), (1, 2, 0))))) == "N -- O#1, N -- O#2"


def test_a_fragment_with_too_many_matches_is_left_out_not_undercounted(monkeypatch):
    monkeypatch.setattr(mining, "BASE_STEPS", 1_000_000)
    hub = with_labels(nx.star_graph(60), "h" + "w" * 60)  # 60 choose 7 is 386 million
    pair = with_labels(nx.path_graph(2), "hw")
    on = np.r_[np.arange(61) < 8, True, True]
    findings, uncounted = mine(search_of([hub, pair]), np.array([0, 1]), {"e": on}, 8, 0)
    assert [row[1:6] for row in findings] == [(1, "h -- w", 1, 1, 60)]
    assert uncounted == 1


def test_every_explainer_gets_its_commonest_fragment_before_the_budget_ends(monkeypatch):
    monkeypatch.setattr(mining, "BASE_STEPS", 2000)
    monkeypatch.setattr(mining, "STEPS_PER_NODE", 0)
    monkeypatch.setattr(mining, "FRAGMENT_SHARES", [1])
    graphs = [with_labels(nx.path_graph(2), pair) for pair in ["ab", "ac", "ac", "ad", "ae", "xy"]]
    many = np.arange(12) < 10
    findings, uncounted = mine(search_of(graphs), np.zeros(6, int), {"many": many, "one": ~many}, 8, 0)
    assert [row.substructure for row in findings] == ["a -- c", "x -- y"]
    assert uncounted == 3


def molecular(marked, unmarked=()):
    """Mine class 1's molecules, given as SMILES and salient atoms, beside unexplained ones of class 0."""
    pairs = [*marked, *((smiles, []) for smiles in unmarked)]
    molecules = [Chem.MolFromSmiles(smiles) for smiles, _ in pairs]
    on = [np.isin(range(m.GetNumAtoms()), atoms) for m, (_, atoms) in zip(molecules, pairs)]
    y = np.array([1] * len(marked) + [0] * len(unmarked))
    findings, _ = mine(MolecularSearch(molecules), y, {"e": np.concatenate(on)}, 16, 0)
    return {row.substructure: (row.n_e, row.n_p, row.n_n) for row in findings}


def test_one_fragment_has_one_name_whatever_surrounds_it():
    marked = [("CC(=O)N", [1, 2, 3]), ("CN(C)C=O", [1, 3, 4]), ("O=C1CCCN1", [0, 1, 5])]
    assert molecular(marked, ["NC(N)=O", "CCO"]) == {"NC=O": (3, 3, 2)}


def test_aromatic_fragments_match_only_aromatic_atoms_and_bonds():
    others = ["C1CCCCC1", "C=CC=C", "c1ccccc1-c1ccccc1"]
    assert molecular([("c1ccccc1", [0, 1])], others) == {"c:c": (1, 6, 12)}
    assert molecular([("Cc1ccccc1", range(1, 7))], others) == {"c1ccccc1": (1, 1, 2)}
    assert molecular([("c1ccccc1-c1ccccc1", [5, 6])], ["c1ccc2ccccc2c1"]) == {"c-c": (1, 1, 0)}
    assert molecular([("c1cc[nH]c1", range(5)), ("Cn1cccc1", range(1, 6))]) == {"c1ccnc1": (2, 2, 0)}


def test_charges_and_rare_atoms():
    assert molecular([("C[NH3+]", [0, 1])], ["CN", "C[N+](C)(C)C"]) == {"C[N+]": (1, 1, 4)}
    for smiles in [
        "c1cc[se]c1",
        "c1cc[te]c1",
        "*C",
        "[2H]O",
        "N->[Pt+2]",
        "C[Si]C",
        "[O-][Cl+3]([O-])([O-])O",
    ]:
        assert list(molecular([(smiles, range(9))]).values()) == [(1, 1, 0)], smiles


def test_matches_are_not_capped_at_a_thousand():
    assert molecular([("CC", [0, 1])], ["C" * 1201]) == {"CC": (1, 1, 1200)}


def test_real_molecules_agree_with_an_unscreened_search_in_any_atom_order():
    lines = (Path(RDConfig.RDDataDir) / "NCI" / "first_5K.smi").read_text().splitlines()[:300]
    molecules = [m for line in lines if (m := Chem.MolFromSmiles(line.split()[0]))]
    rng = np.random.default_rng(0)
    search = MolecularSearch(molecules)
    fragments = search.graphs.components(rng.random(len(search.graphs.labels)) < 0.7, 16)
    names = set()
    for fragment in fragments:
        order = rng.permutation(len(fragment.labels)).tolist()
        edges = tuple((order.index(a), order.index(b), kind) for a, b, kind in reversed(fragment.edges))
        name = search.identify(fragment)
        assert search.identify(Fragment(tuple(fragment.labels[i] for i in order), edges)) == name
        names.add(name)
    assert len(names) > 150
    for name in names:
        query = Chem.MolFromSmarts(name)
        expected = [i for i, molecule in enumerate(molecules) for _ in molecule.GetSubstructMatches(query)]
        assert search.matches(name, Budget(1e9)).tolist() == expected != [], name
