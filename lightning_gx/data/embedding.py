"""Turn image crops into feature vectors with a pretrained timm network."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate
from tqdm.auto import tqdm

from lightning_gx.errors import GXError, require

CROPS_PER_PASS = {"cpu": 16, "cuda": 256}


def embed_crops(crops: Iterable[np.ndarray], model_name: str, size: int, total: int | None = None) -> Tensor:
    """Return the network's pooled features of each crop, ``[crops, features]``, on the CPU.

    Crops are consumed a batch at a time, so a generator keeps few of them in memory. The network is kept for
    the next call. A GPU is used when there is one.

    Args:
        crops: uint8 arrays ``[height, width, 3]``, of any sizes.
        model_name: A timm model with its weights' tag, such as ``resnet34.tv_in1k``.
        size: Each crop is resized (bilinear) to this many pixels square.
        total: The number of crops, for the progress bar.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network, mean, std = _pretrained(model_name)
    network.to(device, memory_format=torch.channels_last)
    features = [torch.empty(0, network.head_hidden_size)]
    remaining = iter(crops)
    progress = tqdm(total=total, desc=f"Embedding with {model_name}", unit="crop", leave=None)
    with torch.no_grad(), progress:
        while chunk := list(islice(remaining, CROPS_PER_PASS[device])):
            pixels = (torch.cat([_resized(crop, size) for crop in chunk]) / 255 - mean) / std
            features.append(network(pixels.to(device, memory_format=torch.channels_last)).cpu())
            progress.update(len(chunk))
    return torch.cat(features)


@lru_cache(maxsize=1)
def _pretrained(model_name: str) -> tuple[Any, Tensor, Tensor]:
    """Return the network without its head, and the colour mean and spread that it was trained with."""
    timm = require("timm", "images")
    # Building a network draws its initial weights, which would change the user's next shuffle.
    with torch.random.fork_rng(devices=[]):
        try:
            network = timm.create_model(model_name, pretrained=True, num_classes=0)
        except (OSError, RuntimeError) as error:
            raise GXError(
                f"Could not load the pretrained weights of {model_name!r}: {error}\n"
                "timm downloads them on first use. Without a network, copy the Hugging Face cache of a "
                "machine that has them, and point HF_HOME at it."
            ) from error
    mean, std = (torch.tensor(network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    return network.eval(), mean, std


def _resized(crop: np.ndarray, size: int) -> Tensor:
    pixels = torch.from_numpy(crop.astype(np.float32)).permute(2, 0, 1)[None]
    return interpolate(pixels, size=(size, size), mode="bilinear", antialias=True)
