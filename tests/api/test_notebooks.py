"""Pictures and progress in Jupyter, and images for nilearn."""

import pickle
from dataclasses import replace
from io import BytesIO

import nibabel as nib
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from jupyter_client.manager import run_kernel
from nilearn import image, masking
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import napari_brainseg as bs

OBLIQUE = np.array([[0, -1.2, 0.4, 30], [2, 0, 0, -9], [0, 0.16, 3, 4], [0, 0, 0, 1]])


def shown(thing):
    data, _ = DisplayFormatter().format(thing)
    assert data["text/plain"] == repr(thing)
    return np.asarray(Image.open(BytesIO(thing._repr_png_() if "image/png" in data else b"")))


def coloured(picture):
    return np.ptp(picture[..., :3], axis=-1) > 40


def blocks(affine):
    """A bright block low on the first axis, in a dimmer one."""
    voxels = np.zeros((20, 22, 18), np.float32)
    voxels[1:-1, 1:-1, 1:-1], voxels[2:6, 8:14, 6:12] = 50, 100
    return nib.Nifti1Image(voxels, affine)


@pytest.mark.parametrize("x", [1, -1])
def test_a_result_is_shown_over_its_scan_with_the_right_on_the_left(x):
    result = bs.cluster(blocks(np.diag([x, 1, 1, 1.0])), "kmeans", 2)
    picture = shown(replace(result, labels=(result.labels == 2).astype(np.uint8)))
    axial = picture[: picture.shape[0] * 4 // 5, : picture.shape[1] // 3]
    on_the_left = np.nonzero(coloured(axial))[1].mean() < axial.shape[1] / 2
    assert on_the_left == (x == -1)
    assert np.mean(np.abs(axial[..., 0] - 127.0) < 3) > 0.3


def test_scans_are_shown_a_row_for_each_contrast(sample):
    slice_ = np.where(np.eye(40), np.nan, np.arange(40.0))
    one, four = shown(bs.read(slice_)), shown(sample.scan)
    assert len(four) > 3 * len(one)
    assert not coloured(four).any()
    assert len(np.unique(one)) > 35


def test_a_pickled_result_holds_no_scan_and_is_still_shown():
    result = pickle.loads(pickle.dumps(bs.cluster(blocks(OBLIQUE), "kmeans", 2)))
    assert result.backdrop is None
    assert coloured(shown(result)).mean() > 0.1


def test_nilearn_takes_scans_and_results():
    source = blocks(OBLIQUE)
    scan = bs.read(t1=source, t2=image.math_img("2 * a", a=source))
    result = bs.cluster(scan, "kmeans", 2)
    labels = result.to_nibabel()
    assert_allclose(labels.affine, OBLIQUE, atol=1e-6)
    bright = image.math_img("a == 2", a=labels)
    assert set(masking.apply_mask(scan.to_nibabel("t1"), bright)) == {100}
    assert masking.apply_mask(scan.to_nibabel(), bright).shape == (2, 4 * 6 * 6)
    assert list(bs.read(scan.to_nibabel()).images) == list(scan.images)
    assert bs.read(labels).legend.names == result.names
    labels.dataobj[:] = 0
    assert result.labels.any()
    with pytest.raises(bs.InputError, match="no contrast 'pd'"):
        scan.to_nibabel("pd")


def test_an_image_is_in_mm_and_has_three_axes():
    in_metres = blocks(np.diag([0.002, 0.002, 0.002, 1]))
    in_metres.header.set_xyzt_units("meter")
    assert_allclose(bs.read(in_metres).to_nibabel().header.get_zooms(), 2)
    picture = np.arange(12.0).reshape(3, 4)
    converted = bs.read(picture, spacing=(0.5, 2)).to_nibabel()
    assert_array_equal(converted.get_fdata(), picture[..., None])
    assert_allclose(nib.affines.voxel_sizes(converted.affine)[:2], (0.5, 2))


CELL = """
from napari_brainseg.cohort.runner import progress_bar
with progress_bar(3, 2, shown=True) as bar:
    bar.advance(failed=True)
    bar.advance(failed=False)
"""


def test_progress_is_redrawn_in_a_real_kernel():
    messages = []
    with run_kernel() as kernel:
        reply = kernel.execute_interactive(CELL, output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok"
    assert not [each for each in messages if each["msg_type"] == "stream"]
    first, *later = (each for each in messages if each["msg_type"].endswith("display_data"))
    assert "1/3" in first["content"]["data"]["text/html"]
    assert {each["msg_type"] for each in later} == {"update_display_data"}
    assert all(said in later[-1]["content"]["data"]["text/html"] for said in ("3/3", "1 failed"))
