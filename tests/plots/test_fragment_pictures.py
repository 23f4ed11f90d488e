import numpy as np
import pytest

from lightning_gx.plots.fragments import SIZE, draw_labelled, draw_smarts


def ink(image):
    return np.asarray(image.convert("L")) < 200


@pytest.mark.parametrize("smarts", ["ClC(Cl)Cl", "C-c(:c):n", "c1ccnc1", "O=[N+][O-]", "[#0]C", "N->[Pt+2]"])
def test_a_fragment_is_drawn_inside_its_panel(smarts):
    image = draw_smarts(smarts)
    assert image.size == SIZE
    assert ink(image).sum() == ink(image)[1:-1, 1:-1].sum() > 20


def test_part_of_an_aromatic_ring_does_not_look_like_a_chain():
    assert ink(draw_smarts("c:c:c")).sum() > ink(draw_smarts("CCC")).sum()


def test_labels_are_written_and_long_ones_stay_inside():
    edges = [(0, 1, 0), (1, 2, 0)]
    long = ink(draw_labelled(["a very long name " * 9, "$x^$", "µ"], edges))
    assert long.sum() == long[1:-1, 1:-1].sum() > ink(draw_labelled(["", "", ""], edges)).sum()
