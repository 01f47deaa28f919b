"""A stated slice thickness is checked against a texture that is alike in every direction."""

import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.plausibility import slices_too_thin


def slab(apart, sigma):
    """Twelve slices of noise blurred by `sigma` pixels, which lie so many pixels `apart`."""
    noise = np.random.default_rng(0).normal(size=(100, 100, 60))
    weights = np.exp(-0.5 * ((np.arange(60)[:, None] - 10 - apart * np.arange(12)) / sigma) ** 2)
    return (ndi.gaussian_filter(noise, (sigma, sigma, 0)) @ weights).astype(np.float32)


@pytest.mark.parametrize(
    ("apart", "sigma", "expected"),
    [
        (1, 0.8, None),
        (1.35, 0.8, None),
        (1.5, 2, None),
        (1.62, 2, "doubt"),
        (1.8, 2, "refusal"),
        (3.5, 3, "refusal"),
    ],
)
def test_slices_that_lie_further_apart_than_stated_are_noticed(apart, sigma, expected):
    objection = slices_too_thin(slab(apart, sigma), (1.5, 1.5, 1.5))
    assert (objection and ("refusal" if objection.certain else "doubt")) == expected
