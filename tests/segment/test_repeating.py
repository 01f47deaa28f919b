"""The same scan gives the same volume."""

from functools import cache

import numpy as np
import pytest

import napari_brainseg as bs
from napari_brainseg.core.ndimage.histogram import without_faint_noise
from napari_brainseg.core.phantom.head import generate_head


@cache
def flair():
    return generate_head(scalp=False, noise=0.05, contrasts=("flair",)).head


def volume_of(image):
    return np.count_nonzero(bs.segment(bs.read(flair=image, spacing=flair().spacing)).labels)


def noisy(image, share):
    noise = np.random.default_rng(0).normal(0, share * np.median(image[image > 0]), image.shape)
    return np.abs(image + noise).astype(np.float32)


def test_faint_noise_and_other_margins_move_no_volume():
    image = flair().lead
    others = noisy(image, 1e-3), np.pad(image, [(3, 0), (0, 2), (1, 0)])
    assert list(map(volume_of, others)) == pytest.approx([volume_of(image)] * 2, rel=0.003)


def test_only_noise_fainter_than_a_scanners_is_removed():
    image = flair().lead
    assert not without_faint_noise(noisy(image, 1e-3))[image == 0].any()
    scanned = noisy(image, 0.01)
    assert without_faint_noise(scanned) is scanned
