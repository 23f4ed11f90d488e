import multiprocessing
import os
import signal
from pathlib import Path

import pytest
import safetensors.torch
import torch

from lightning_gx.batches import assemble
from lightning_gx.data.cache import cache_root, cached_source, cached_tensors
from lightning_gx.data.source import Source
from lightning_gx.errors import GXWarning

fork = multiprocessing.get_context("fork")


def fetch(value, key="key", folder="cache"):
    tensors, record = cached_tensors("test", key, lambda: ({"x": torch.full((999,), value)}, value), folder)
    assert (tensors["x"] == record).all()
    return record


def test_an_entry_is_reused_for_the_same_key_only():
    assert [fetch(1), fetch(2), fetch(3, key={"other": 1}), fetch(4)] == [1, 1, 3, 1]


@pytest.mark.parametrize("keep", [0, 5, -10])
def test_a_damaged_entry_is_rebuilt(keep):
    fetch(1)
    (entry,) = Path("cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:keep])
    assert [fetch(2), fetch(3)] == [2, 2]


def test_a_kill_while_writing_leaves_no_entry():
    def killed():
        save = safetensors.torch.save_file
        safetensors.torch.save_file = lambda *args: (save(*args), os.kill(os.getpid(), signal.SIGKILL))
        fetch(1)

    process = fork.Process(target=killed)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert fetch(2) == 2


def test_two_runs_build_the_same_entry_at_once():
    both = fork.Barrier(2)

    def build():
        both.wait(20)
        return {"x": torch.full((999,), 7)}, 7

    runs = [fork.Process(target=cached_tensors, args=("test", "key", build, "cache")) for _ in range(2)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert [run.exitcode for run in runs] == [0, 0]
    assert fetch(0) == 7 and len(list(Path("cache").iterdir())) == 1


def test_a_folder_that_cannot_be_written_does_not_end_the_run():
    Path("file").touch()
    with pytest.warns(GXWarning, match="Set `cache_dir`"):
        assert fetch(1, folder="file/cache") == 1


def test_the_folder(monkeypatch):
    monkeypatch.setenv("LIGHTNING_GX_CACHE", "from_environment")
    assert (cache_root(), cache_root("given")) == (Path("from_environment"), Path("given"))
    monkeypatch.delenv("LIGHTNING_GX_CACHE")
    assert cache_root().is_absolute() and "lightning_gx" in cache_root().parts


def test_a_source_comes_back_whole():
    nodes = {"x": torch.arange(5.0)[:, None], "node_label": [["a", "b"], ["c", "d", "é"]]}
    edges = {"edge_index": torch.tensor([[0, 2], [1, 0]])}
    graphs = assemble([2, 3], [1, 1], nodes, edges, {"graph_id": ["007", "x"]})
    cached_source("test", 0, lambda: Source(graphs, ["a", "b"], schema={"k": [1]}, scale=[True]), "cache")
    source = cached_source("test", 0, pytest.fail, "cache")
    assert (source.labels, source.groups, source.schema, source.scale) == (
        ["a", "b"],
        None,
        {"k": [1]},
        [True],
    )
    second = source.graphs[1]
    assert (second.graph_id, second.node_label) == ("x", ["c", "d", "é"])
    assert (second.x.flatten().tolist(), second.edge_index.tolist()) == ([2, 3, 4], [[2], [0]])
