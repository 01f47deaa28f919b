"""Which bright spots in the difference of two matched images are new plaques."""

import numpy as np
import pytest
from phantoms import ball

from napari_brainseg.core.longitudinal.spots import plaques_in

SHAPE, SPACING = (40, 40, 40), (1.2, 1.2, 1.2)
SPOT = ball(SHAPE, (24, 24, 24), 3, SPACING)


def is_found(tissue, rise, thickness=3):
    images = np.float32(tissue + np.random.default_rng(0).normal(0, 0.2, (2, *SHAPE)))
    images[1, SPOT] += rise
    none, brain = np.zeros(images.shape, bool), np.ones(SHAPE, bool)
    gone, new = plaques_in(images, none, brain, SPACING, thickness)
    assert not gone.any()
    return new[SPOT].mean() > 0.5


@pytest.mark.parametrize("tissue", [0, -1.5])
def test_a_plaque_is_found_in_dark_tissue_too(tissue):
    assert is_found(tissue, 1.8)


def test_a_membrane_in_fluid_is_no_plaque():
    septum = np.full(SHAPE, -4.0)
    septum[18:23] = septum[:10] = 0
    assert not is_found(septum, 1.8)


def test_thick_slices_need_a_clearer_change():
    assert not is_found(0, 1.5, thickness=8)
    assert is_found(0, 3, thickness=8)
