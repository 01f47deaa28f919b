"""An image is checked against its stated contrast, modality and voxel size."""

from functools import cache

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from phantoms import phantom
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.api.input_checks import checked
from napari_brainseg.cli import brainseg
from napari_brainseg.core.anatomy import appearance
from napari_brainseg.core.anatomy.plausibility import is_in_hounsfield_units, wrong_size
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.phantom.head import generate_head


@cache
def head():
    return generate_head(spacing=(1.5, 1.5, 4), contrasts=CONTRASTS, tilt=(5, 0, 8), rng=77)


def nifti(image, spacing=None):
    return nib.Nifti1Image(image, np.diag([*(spacing or head().spacing), 1]))


def scan_of(**roles):
    return bs.read(**{role: nifti(head().images[name]) for role, name in roles.items()})


def test_right_contrasts_pass_without_a_doubt():
    assert not checked(scan_of(**{name: name for name in CONTRASTS})).doubts
    slab = head().images["flair"][..., 18:30]
    assert not checked(bs.read(flair=nifti(slab + 1000))).doubts


@pytest.mark.parametrize(
    ("roles", "said"),
    [
        ({"t1": "flair"}, "T1 looks like a FLAIR"),
        ({"t2": "flair"}, "T2 looks like a FLAIR"),
        ({"flair": "t1", "t2": "t2"}, "FLAIR looks like a T1"),
        ({"flair": "flair", "t1": "t1ce", "t1ce": "t1"}, "T1 looks like a T1ce"),
    ],
)
def test_a_wrong_contrast_is_refused_or_on_insisting_doubted(roles, said):
    scan = scan_of(**roles)
    with pytest.raises(bs.InputError, match=f"{said}.*insist=True"):
        bs.segment(scan)
    assert said in " ".join(checked(scan, insist=True).doubts)
    assert not bs.brain_mask(scan).doubts


def test_a_slice_is_checked_too():
    plane = np.rot90(head().images["t1"][..., 26])
    assert not checked(bs.read(t1=plane, spacing=(1.5, 1.5))).doubts
    with pytest.raises(bs.InputError, match="T2 looks like a T1"):
        bs.segment(bs.read(t2=plane, spacing=(1.5, 1.5)))


@pytest.mark.parametrize("role", ["flair", "t2", "t1"])
def test_a_drawn_phantom_is_taken_at_its_word(role):
    assert not checked(bs.read(**{role: phantom().image}, spacing=(1, 1))).doubts


def test_the_pixels_overrule_a_name_unless_one_insists(tmp_path):
    nib.save(nifti(head().images["flair"]), path := tmp_path / "x_t1.nii")
    scan = bs.read(path)
    result = bs.segment(scan)
    np.testing.assert_array_equal(result.labels, bs.segment(scan_of(flair="flair")).labels)
    assert "says T1 looks like a FLAIR" in result.doubts[0]
    assert list(checked(scan, insist=True).head.images) == ["t1"]


def test_the_command_line_refuses_and_can_insist(tmp_path):
    nib.save(nifti(head().images["flair"]), tmp_path / "a.nii")
    line = ["segment", "--t1", str(tmp_path / "a.nii"), "-o", str(tmp_path / "b.nii")]
    refused, insisted = (CliRunner().invoke(brainseg, each) for each in (line, [*line, "--insist"]))
    assert (refused.exit_code, insisted.exit_code) == (2, 0)
    assert "--insist" in refused.stderr
    assert "looks like a FLAIR" in " ".join(insisted.output.split())


def test_one_image_given_twice_is_doubted():
    assert "the same image" in " ".join(checked(scan_of(t1="t1", t1ce="t1")).doubts)


@pytest.mark.parametrize(("water", "padding"), [(0, -1000), (0, -3024), (1024, -1024)])
def test_a_ct_is_known_by_its_units(water, padding):
    outside = ndi.distance_transform_edt(~head().brain, head().spacing)
    layers = [outside == 0, outside < 7, outside < 13, outside < 30]
    units = np.select(layers, [head().images["flair"] / 14, 1100, 40, -1000], padding) + water
    with pytest.raises(bs.InputError, match="it is a CT"):
        bs.segment(bs.read(flair=nifti(units.astype(np.float32))))


@given(st.sampled_from(CONTRASTS), st.floats(0.001, 10), st.floats(-3, 3))
def test_no_scale_or_offset_makes_an_mri_a_ct(name, scale, offset):
    image = head().images[name]
    level = np.median(image[head().brain])
    assert not is_in_hounsfield_units(scale * (image + offset * level))
    assert not is_in_hounsfield_units(image * 1050 / level)


@pytest.mark.parametrize("stated", [(1.5, 1.5, 1), (1.5, 1.5, 1.8), (0.6, 0.6, 1.6)])
def test_no_millilitres_from_a_size_that_no_head_has(stated):
    scan = bs.read(flair=nifti(head().images["flair"], stated))
    for step in (bs.segment, bs.brain_mask):
        with pytest.raises(bs.InputError, match="voxel size is stated as"):
            step(scan)


def test_a_template_that_shrank_to_a_cut_off_brain_proves_nothing():
    image, spacing = head().images["flair"] * head().brain, head().spacing
    shrunk = np.diag([*np.multiply(spacing, (1, 1, 2.1)), 1])
    assert wrong_size(image, head().brain, shrunk, spacing).certain
    image[..., 27:] = 0
    assert wrong_size(image, head().brain, shrunk, spacing) is None


def test_the_network_computes_what_scipy_does():
    rng, widths = np.random.default_rng(0), (2, 3, 4, 3, 2, 5)
    kernels = [rng.normal(size=(3, 3, *widths[at : at + 2])) for at in range(5)]
    given = np.dstack([rng.normal(size=(21, 30)), np.ones((21, 30))])
    maps = given
    for kernel, stride in zip(kernels, appearance.STRIDES, strict=True):
        planes = [
            sum(
                ndi.correlate(maps[..., i], each[..., i], mode="constant")
                for i in range(len(each.T))
            )
            for each in np.moveaxis(kernel, -1, 0)
        ]
        maps = np.maximum(np.dstack(planes)[::stride, ::stride] + 0.5, 0)
    layers = [each for kernel in kernels for each in (kernel, np.full(kernel.shape[-1], 0.5))]
    found = appearance.logits_of(given[None], [*layers, np.eye(5), np.zeros(5)])
    np.testing.assert_allclose(found, maps.mean(axis=(0, 1)))
