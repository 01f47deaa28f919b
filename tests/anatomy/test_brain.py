"""Registration and the brain mask, against generated heads whose truth is known."""

from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import dice
from scipy import ndimage as ndi
from skimage import data

import napari_brainseg as bs
from napari_brainseg.core.anatomy.brain import brain_of
from napari_brainseg.core.anatomy.coverage import is_whole
from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.head import Head
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.core.registration.gauss_newton import Target, fit_pose, outline_points
from napari_brainseg.core.registration.template import template

SPACING = (2.5, 2.5, 2.5)


@cache
def upright():
    return generate_head(spacing=SPACING, rng=3)


def anatomy(image, spacing=SPACING, contrast="flair", oriented=True, mask=None):
    return anatomy_of(Head({contrast: image.astype(np.float32)}, spacing, oriented), mask)


@cache
def reference():
    return anatomy(upright().images["flair"])


@pytest.mark.parametrize("contrast", ["flair", "t2", "t1ce", "t1"])
def test_the_brain_is_found_in_every_contrast(contrast):
    found = anatomy(upright().images[contrast], contrast=contrast)
    assert dice(found.brain, upright().brain) > 0.96
    assert not found.stripped
    assert not found.doubts
    # Dice hardly sees the edge: the mask must hold the cortex, and end within a voxel of the brain.
    assert found.brain[upright().tissue > 1].mean() > 0.995
    assert ndi.binary_dilation(upright().brain)[found.brain].mean() > 0.992


def test_the_midline_and_the_priors_lie_on_the_anatomy():
    head, found = upright(), reference()
    middle = (np.array(head.brain.shape) - 1) / 2
    for offset in ((0, 0, 0), (0, 20, 0), (0, -20, 10)):
        assert abs((found.to_template @ [*(middle + offset), 1])[0]) < 3
    white = template().warped("white", found.to_template, head.brain.shape)
    assert dice(white > 0.5, head.tissue == 3) > 0.75


@pytest.mark.parametrize("skull", [True, False])
def test_the_silhouette_alone_gives_the_heads_size(skull):
    head = upright()
    solid = ndi.binary_fill_holes(head.images["t2"] > 0.2 * head.images["t2"][head.brain].mean())
    image = ndi.gaussian_filter((solid if skull else head.brain).astype(np.float32), 2)
    target = Target(image, np.c_[np.eye(3) / SPACING, ndi.center_of_mass(head.brain)])
    pose = fit_pose(target, outline_points(skull=skull), np.eye(4), 10, fix_pitch=skull)
    size = template().maps["brain"].sum() * np.prod(template().spacing)
    truth = np.cbrt(head.brain.sum() * np.prod(SPACING) / size)
    assert np.cbrt(np.linalg.det(pose)) == pytest.approx(truth, rel=0.04)


@pytest.mark.parametrize(
    "corner", [None, (1, 1, 1), (-1, -1, 1), (1, 1, -1), (-1, -1, -1)], ids=str
)
def test_a_brain_that_lacks_a_corner_is_not_whole(corner):
    head, image = upright(), upright().images["t1"]
    if corner:
        height = np.tensordot(corner, np.indices(image.shape), 1)
        image = image * (height < np.quantile(height[head.brain], 0.93))
    assert is_whole(Head({"t1": image}, SPACING, oriented=True)) == (corner is None)


def test_a_tilted_head_in_thick_slices_keeps_a_tumour_at_the_skull():
    head = generate_head(
        spacing=(1.5, 1.5, 6),
        contrasts=["flair"],
        tumours=[Tumour(centre=(55, -20, 30), radius=16)],
        tilt=(20, 10, -15),
        bias=0.3,
        rng=1,
    )
    brain = brain_of(head.head)
    assert dice(brain, head.brain) > 0.95
    assert brain[head.tumour > 0].mean() > 0.99


@pytest.mark.parametrize("slices", [slice(38, None), slice(0, 42), slice(32, 48)])
def test_a_partial_field_of_view(slices):
    found = anatomy(upright().images["t1"][..., slices], contrast="t1")
    assert dice(found.brain, upright().brain[..., slices]) > 0.95


def test_a_long_neck():
    image, extra = upright().images["t1"], [(0, 0), (0, 0), (60, 0)]
    found = anatomy(np.pad(image, extra, "edge"), contrast="t1")
    assert dice(found.brain, np.pad(upright().brain, extra)) > 0.95


@settings(max_examples=4)
@given(st.permutations(range(3)), st.sets(st.integers(0, 2)), st.sampled_from([1e-3, 1, 300]))
def test_flips_axis_order_and_intensity_scale_change_nothing(order, flips, scale):
    def turned(array):
        return np.flip(array, tuple(flips)).transpose(order)

    found = anatomy(turned(upright().images["flair"]) * scale, oriented=False)
    assert dice(found.brain, turned(reference().brain)) > 0.995
    assert not found.doubts


def test_a_wrong_orientation_in_the_header_is_overcome_and_reported():
    found = anatomy(upright().images["flair"][:, :, ::-1])
    assert dice(found.brain[:, :, ::-1], reference().brain) > 0.99
    assert "header" in found.doubts[0]


def test_a_wrong_voxel_size_is_overcome_and_reported():
    found = anatomy(upright().images["flair"], spacing=(1.0, 1.0, 1.0))
    assert dice(found.brain, upright().brain) > 0.95
    assert "voxel size" in found.doubts[0]


@pytest.mark.parametrize(
    ("centred", "background"), [(False, 0), (False, 50), (False, np.nan), (True, 0), (True, -9)]
)
def test_a_stripped_scan_is_left_whole(centred, background):
    image, brain = upright().images["t1"], upright().brain
    if centred:
        image = (image - image[brain].mean()) / image[brain].std()
    result = bs.brain_mask(bs.read(t1=np.where(brain, image, background), spacing=SPACING))
    assert result.labels[brain].all()
    assert dice(result.labels, brain) > 0.999
    assert any("already skull-stripped" in note for note in result.notes)


def not_heads():
    noise = np.random.default_rng(0).normal(size=(48, 48, 48))
    cube = np.pad(np.ones((32, 32, 32)), 8)
    photograph = np.repeat(data.camera()[::8, ::8, None], 48, axis=2)
    return {"noise": noise, "cube": 100 * cube + 3 * noise, "photograph": photograph}


@pytest.mark.parametrize("name", not_heads())
def test_what_is_no_head_is_refused(name):
    with pytest.raises(bs.InputError, match="does not look like a head"):
        anatomy(not_heads()[name], spacing=(4.0, 4.0, 4.0))


def round_thing(name, strength):
    """Textured things of a head's size, in 3 mm voxels."""
    rng = np.random.default_rng(1)
    x, y, z = (np.indices((64, 64, 56)) - np.reshape([32, 32, 28], (3, 1, 1, 1))) * 3.0
    texture = ndi.gaussian_filter(rng.normal(size=x.shape), 1)
    image = 100 + strength * texture / texture.std()
    radius = {
        "knee": np.hypot(x, y) / 60,
        "ball": np.sqrt(x**2 + y**2 + z**2) / 75,
        "box": np.maximum.reduce([abs(x) / 65, abs(y) / 80, abs(z) / 60]),
    }[name]
    if name == "knee":
        image[radius > 0.85] = 200
        image[np.hypot(x, y - 8) < 25] = 15
        image[(np.hypot(x, y - 8) < 21) & (abs(z) > 4)] = 220
    return bs.read(flair=abs(image * (radius < 1) + rng.normal(0, 2, x.shape)), spacing=(3, 3, 3))


@pytest.mark.parametrize(
    ("name", "strength"), [("knee", 8), ("knee", 25), ("ball", 8), ("box", 25)]
)
@pytest.mark.slow
def test_a_textured_thing_of_a_heads_size_is_refused(name, strength):
    scan = round_thing(name, strength)
    for run in (bs.segment, bs.brain_mask, partial(bs.preprocess, strip=True)):
        with pytest.raises(bs.InputError, match="does not look like a head"):
            run(scan)
    assert any("like a head" in doubt for doubt in bs.brain_mask(scan, insist=True).doubts)


def test_a_given_mask_is_trusted_whatever_the_image():
    image = np.random.default_rng(0).normal(size=(9, 8, 3))
    found = anatomy(image, mask=image > 0)
    np.testing.assert_array_equal(found.brain, image > 0)
    assert np.isfinite(found.to_template).all()
    assert found.doubts
