"""A run as the Trainer sees it: its folder, its processes and its loaders."""

import secrets
import time
from collections import Counter
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch.distributed as dist
from torch.utils.data import DistributedSampler, RandomSampler, SubsetRandomSampler, WeightedRandomSampler

_folders: WeakKeyDictionary[Any, tuple[Path, Counter[str]]] = WeakKeyDictionary()


def run_folder(trainer: Any) -> Path:
    """`default_root_dir/runs/<time>-<random>`: one per Trainer, the same on every rank. All ranks must call it."""
    if trainer not in _folders:
        name = trainer.strategy.broadcast(f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
        _folders[trainer] = Path(trainer.default_root_dir) / "runs" / name, Counter()
    return _folders[trainer][0]


def new_folder(trainer: Any, name: str) -> Path:
    """A folder in the run's folder; asked for again, `name` gets a number, so that nothing is overwritten."""
    root, used = run_folder(trainer), _folders[trainer][1]
    used[name] += 1
    return root / (name if used[name] == 1 else f"{name}_{used[name]}")


def gather(trainer: Any, item: Any) -> list[Any]:
    """Every rank's `item`."""
    if trainer.world_size == 1:
        return [item]
    items = [None] * trainer.world_size
    dist.all_gather_object(items, item)
    return items


def loader_of(trainer: Any, stage: str, number: int = 0) -> Any:
    loaders = trainer.train_dataloader if stage == "train" else getattr(trainer, f"{stage}_dataloaders")
    loaders = list(loaders.values()) if isinstance(loaders, dict) else getattr(loaders, "flattened", loaders)
    return loaders[number] if isinstance(loaders, list | tuple) and hasattr(loaders[0], "dataset") else loaders


def loader_suffix(number: int, num_loaders: int) -> str:
    """Lightning's ending for the keys of one loader among several."""
    return f"/dataloader_idx_{number}" if num_loaders > 1 else ""


def unpadded_count(loader: Any) -> int | None:
    """How many of this rank's samples are real. DDP evens the ranks out with repeats, which come last."""
    sampler = _sampler(loader)
    if not isinstance(sampler, DistributedSampler) or getattr(loader, "batch_sampler", None) is None:
        return None
    return len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))  # type: ignore[arg-type]


def is_shuffled(loader: Any) -> bool:
    sampler = _sampler(loader)
    random = isinstance(sampler, RandomSampler | SubsetRandomSampler | WeightedRandomSampler)
    return random or bool(getattr(sampler, "shuffle", False))


def _sampler(loader: Any) -> Any:
    return getattr(getattr(loader, "batch_sampler", None), "sampler", getattr(loader, "sampler", None))
