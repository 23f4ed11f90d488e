import numpy as np
import pytest
import torch
from PIL import Image

from lightning_gx.data import embedding
from lightning_gx.errors import GXError

timm = pytest.importorskip("timm")


@pytest.fixture
def network(monkeypatch):
    """A small timm network with random weights, so that nothing is downloaded."""
    create, made = timm.create_model, []

    def untrained(name, pretrained, **options):
        made.append(create(name, **options))
        return made[-1]

    monkeypatch.setattr(timm, "create_model", untrained)
    embedding._pretrained.cache_clear()
    yield made
    embedding._pretrained.cache_clear()


def test_crops_of_any_size_equal_one_by_one_preprocessing_and_leave_the_rng_alone(network):
    rng = np.random.default_rng(0)
    crops = [rng.integers(0, 256, (*rng.integers(1, 70, 2), 3), dtype=np.uint8) for _ in range(19)]
    state = torch.get_rng_state()
    features = embedding.embed_crops(iter(crops), "test_resnet", 32)
    assert torch.equal(state, torch.get_rng_state())
    (model,) = network
    for crop, found in zip(crops, features, strict=True):
        planes = [Image.fromarray(plane / np.float32(255)) for plane in crop.transpose(2, 0, 1)]
        pixels = np.stack([plane.resize((32, 32), Image.Resampling.BILINEAR) for plane in planes], axis=-1)
        pixels = (pixels - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
        expected = model(torch.tensor(pixels).float().permute(2, 0, 1)[None])[0]
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert embedding.embed_crops([], "test_resnet", 32).shape == (0, features.shape[1])


def test_an_unknown_network_is_named():
    with pytest.raises(GXError, match="no_such_network"):
        embedding.embed_crops([], "no_such_network", 32)
