"""The detector on generated heads with what other hospitals, ages and diseases bring."""

from functools import cache

import numpy as np
import pytest
from phantoms import ball, dice
from scipy import ndimage as ndi
from skimage import data

import napari_brainseg as bs
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.core.phantom.materials import Material, brightness

generated = cache(generate_head)
SITES = [(25, 30, 15), (-28, 25, 20), (-30, -55, 25), (28, -60, 22), (-24, -12, 42)]


def segment(images, head, *arguments):
    return bs.segment(bs.read(**images, spacing=head.spacing), *arguments)


def filled(images, region, material):
    """The images with a region turned into one material."""
    share = ndi.gaussian_filter(region.astype(float), 0.5)
    noise = np.random.default_rng(0).normal(0, 12, region.shape)
    return {
        name: np.abs(image + share * (brightness(name)[material] + noise - image))
        for name, image in images.items()
    }


def coil(image):
    offsets = np.indices(image.shape).T - (12, 70, 55)
    return image * (1 + 0.7 * np.exp(-np.square(offsets).sum(axis=-1) / (2 * 20**2)).T)


CHANGES = {
    "local shading": coil,
    "ghost": lambda image: image + 0.15 * np.roll(image, 27, axis=1),
    "offset": lambda image: image + 700,
    "another contrast curve": lambda image: image**0.75,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.slow
def test_artefacts_neither_hide_a_tumour_nor_silently_make_one(change):
    sick, healthy = generated(), generated(tumours=(), rng=1)
    found, none = (
        segment({"flair": CHANGES[change](h.images["flair"])}, h) for h in (sick, healthy)
    )
    assert dice(found.labels, sick.tumour) > 0.85
    assert not none.labels.any() or (change == "local shading" and none.doubts)


def test_a_strongly_nodding_head():
    head = generate_head(contrasts=("flair",), tilt=(30, 4, -6))
    assert dice(segment(head.images, head).labels, head.tumour) > 0.85


def test_a_slab_of_40_mm():
    head = generated()
    middle = head.tumour.astype(bool).sum(axis=(0, 1)).argmax()
    kept = np.s_[..., middle - 10 : middle + 10]
    found = segment({"flair": head.images["flair"][kept]}, head)
    assert dice(found.labels, head.tumour[kept]) > 0.85


def test_a_flair_that_covers_half_the_brain_beside_whole_contrasts():
    head = generated(scalp=False)
    flair = head.images["flair"] * (np.arange(head.brain.shape[1]) < 52)[:, None]
    assert dice(segment(head.images | {"flair": flair}, head).labels, head.tumour) > 0.85


@pytest.mark.parametrize("tumours", [(), (Tumour((45, -14, 35), 12, 6),)], ids=["alone", "tumour"])
@pytest.mark.slow
def test_hydrocephalus_is_no_tumour(tumours):
    head = generated(tumours=tumours)
    deep = ndi.distance_transform_edt(head.brain, head.spacing) > 28
    ventricles = ndi.distance_transform_edt(~(deep & (head.tissue == 1)), head.spacing) < 11
    assert ventricles.sum() > 0.12 * head.brain.sum()
    found = segment(filled(head.images, ventricles & (head.tumour == 0), Material.CSF), head).labels
    assert dice(found, head.tumour) > 0.8 if tumours else not found.any()


def test_a_huge_tumour_that_shifts_the_midline():
    head = generate_head(tumours=(Tumour((26, 0, 22), 28, 14),))
    found = segment(head.images, head).labels
    assert dice(found, head.tumour) > 0.9
    assert dice(found == 3, head.tumour == 3) > 0.8


def test_a_cavity_with_a_thin_rim_in_thick_slices_of_t1ce():
    head = generate_head(spacing=(1.2, 1.2, 5), contrasts=("t1ce",))
    core = np.isin(head.tumour, (1, 3))
    cavity = ndi.binary_erosion(core, np.ones((3, 3, 1)), iterations=2)
    assert dice(segment(filled(head.images, cavity, Material.CSF), head).labels, core) > 0.8


def test_many_small_metastases_are_found_and_numbered():
    radii = (6, 5.5, 5, 4.5, 4)
    head = generate_head(
        spacing=1.3, tumours=[Tumour(*each, 2) for each in zip(SITES, radii, strict=True)]
    )
    result = segment(head.images, head)
    truth, count = ndi.label(head.tumour > 0, np.ones((3, 3, 3)))
    assert count == result.lesions.max() == len(SITES)
    assert min(ndi.mean(result.labels == 3, truth * (head.tumour == 3), range(1, count + 1))) > 0.4
    sizes = np.bincount(result.lesions.ravel())[1:]
    assert (np.diff(sizes) <= 0).all()
    np.testing.assert_array_equal(result.lesions > 0, result.labels > 0)


@pytest.mark.slow
def test_the_heaviest_white_matter_change_is_lesion_and_no_tumour():
    head = generated(tumours=(), rng=3)
    deep = ndi.distance_transform_edt(head.brain, head.spacing) > 24
    near = ndi.distance_transform_edt(~(deep & (head.tissue == 1)), head.spacing) < 13
    aside = np.abs(np.arange(len(near)) - len(near) / 2)[:, None, None] > 4
    sheets = near & aside & ndi.binary_erosion(head.tissue == 3)
    sheets[..., : np.argwhere(head.brain)[:, 2].mean().astype(int) - 2] = False
    assert sheets.sum() * np.prod(head.spacing) > 50_000
    images = filled({"flair": head.images["flair"]}, sheets, Material.LESION)
    assert dice(segment(images, head, "lesions").labels, sheets) > 0.8
    assert not segment(images, head).labels.any()


def _ball(noise=0):
    inside = ball((60, 70, 60), (30, 35, 30), 25)
    return inside * 100 + np.abs(np.random.default_rng(0).normal(0, noise, inside.shape))


NO_HEADS = {
    "ball": _ball,
    "noisy ball": lambda: _ball(8),
    "shaded ball": lambda: _ball() * np.linspace(0.7, 1.3, 60),
    "disc": lambda: _ball(2)[30].repeat(3, 0).repeat(3, 1),
    "photograph": data.camera,
    "photograph of a clock": data.clock,
    "stack of photographs": lambda: np.repeat(data.camera()[::8, ::8, None], 40, axis=2),
}


@pytest.mark.parametrize("name", NO_HEADS)
def test_what_is_no_head_is_refused(name):
    image = NO_HEADS[name]()
    with pytest.raises(bs.InputError, match="head"):
        bs.segment(image, spacing=(3, 3, 3) if image.ndim == 3 else None)
