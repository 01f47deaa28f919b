"""Generated patients after surgery, in whom the cavity is known."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

MM = 2.5


def dice(one, other):
    return 2 * np.sum(one & other) / (one.sum() + other.sum())


@cache
def untreated():
    return generate_head(spacing=MM, scalp=False, tumours=[Tumour((42, -14, 30), 15, 8)])


@cache
def operated():
    """CSF fills the front of the core, and a corridor from there to the brain's surface."""
    head = untreated()
    core, brain = np.isin(head.tumour, (1, 3)), head.images["flair"] > 0
    centre = np.reshape(ndi.center_of_mass(core), (3, 1, 1, 1))
    x, y, z = (np.indices(core.shape) - centre) * MM
    cavity = brain & (np.sqrt(np.minimum(x, 0) ** 2 + (y - 5) ** 2 + z**2) < 14)
    ventricles = ndi.binary_erosion(head.tissue == 1) & ndi.binary_erosion(brain, iterations=8)
    rng, images = np.random.default_rng(0), {}
    for name, image in head.images.items():
        fluid = rng.choice(image[ventricles], core.shape)
        images[name] = np.where(cavity, fluid, image)
    return images, cavity, (head.tumour > 0) & ~cavity


def segmented(images, contrasts="flair t2 t1ce t1", **options):
    scan = bs.read(**{name: images[name] for name in contrasts.split()}, spacing=(MM,) * 3)
    return scan, bs.segment(scan, **options)


@pytest.mark.parametrize("contrasts", ["flair t2 t1ce t1", "flair", "t1ce", "t2"])
def test_a_cavity_has_its_own_label_and_is_never_tumour(contrasts):
    images, cavity, _ = operated()
    result = segmented(images, contrasts)[1]
    assert result.names[4] == "resection cavity"
    assert dice(result.labels == 4, cavity) > 0.85
    assert np.isin(result.labels[cavity], (1, 2, 3)).mean() < 0.08
    assert not result.probabilities[0][result.labels == 4].any()


@pytest.mark.parametrize("contrasts", ["flair t2 t1ce t1", "flair", "t1ce", "t2", "t1"])
def test_necrosis_is_no_cavity(contrasts):
    result = segmented(untreated().images, contrasts)[1]
    assert result.labels.any()
    assert 4 not in result.labels
    assert 4 not in result.names


@pytest.mark.parametrize("contrasts", ["flair t2 t1ce t1", "flair"])
def test_a_saved_cavity_is_measured_apart_from_the_tumour(contrasts, tmp_path):
    images, _, tumour = operated()
    scan, result = segmented(images, contrasts)
    kept = np.isin(result.labels, (1, 2, 3))
    assert dice(kept, tumour) > 0.8
    result.save(tmp_path / "labels.nii.gz")
    for labels in (result, tmp_path / "labels.nii.gz"):
        voxels = bs.measure(labels).set_index("region")["voxels"]
        assert voxels["whole"] == kept.sum()
        assert voxels["cavity"] == np.sum(result.labels == 4)
    assert not result.lesions[result.labels == 4].any()
    assert bs.describe(result, scan)["volume_ml"].sum() <= kept.sum() * MM**3 / 1000 + 1e-6


def test_a_stroke_in_the_tumour_leaves_the_cavity():
    images, cavity, tumour = operated()
    strokes = np.zeros(cavity.shape, np.uint8)
    depth = ndi.distance_transform_edt(tumour)
    strokes[depth == depth.max()] = 1
    plain, stroked = segmented(images)[1], segmented(images, strokes=strokes)[1]
    np.testing.assert_array_equal(stroked.labels == 4, plain.labels == 4)


@settings(max_examples=2, deadline=None, derandomize=True)
@given(st.booleans(), st.floats(0.01, 100))
def test_a_mirror_and_the_scale_change_no_cavity(mirrored, scale):
    images, cavity, _ = operated()
    side = slice(None, None, -1 if mirrored else 1)
    labels = segmented({"flair": scale * images["flair"][side]}, "flair")[1].labels
    assert dice(labels[side] == 4, cavity) > 0.85
