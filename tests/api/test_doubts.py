"""A doubt lowers the confidence, and one about left and right goes wherever a side does."""

import gzip
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from napari.components import ViewerModel

import napari_brainseg as bs
from napari_brainseg.cohort.batch.case_rows import lesion_rows
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.layers.viewing import sides

MIRROR = np.diag([-1.0, 1, 1, 1])
SWAPPED = "disagree on left and right"


def with_forms(path, image, change):
    """Save an image with its own sform, and a qform that is changed."""
    image = nib.Nifti1Image(np.asarray(image.dataobj), image.affine)
    sform = image.affine.copy()
    image.set_qform(change @ sform, "scanner")
    image.set_sform(sform, "scanner")
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path


@pytest.fixture(scope="module")
def disputed(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "anna/flair.nii"
    return bs.read(with_forms(path, sample.scan.to_nibabel("flair"), MIRROR))


@pytest.mark.parametrize(
    ("change", "doubted"),
    [
        (MIRROR, True),
        (np.diag([-1.0, -1, 1, 1]), True),  # LPS taken for RAS
        (np.eye(4)[[1, 2, 0, 3]], True),
        (np.eye(4), False),
        (nib.affines.from_matvec(nib.eulerangles.euler2mat(0.4, 0.2, 0.5), [9, -30, 4]), False),
    ],
)
def test_two_forms_are_doubted_if_their_sides_differ(tmp_path, change, doubted):
    image = nib.Nifti1Image(np.arange(60.0).reshape(3, 4, 5), np.diag([2.0, 2, 3, 1]))
    scan = bs.read(with_forms(tmp_path / "a.nii", image, change))
    assert [SWAPPED in doubt for doubt in scan.doubts] == [True] * doubted


def test_a_doubt_of_the_scan_lowers_the_confidence(sample, disputed):
    quiet = bs.segment(bs.read(flair=sample.scan.to_nibabel("flair")))
    assert not quiet.doubts
    assert quiet.confidence > 0.75
    assert bs.segment(disputed).confidence == 0.6
    assert replace(quiet, doubts=(Doubt("Look."),)).confidence == 0.6
    assert replace(quiet, doubts=(Doubt("Look."),), confidence=0.2).confidence == 0.2


def test_the_doubt_goes_with_the_side_of_anyones_labels(sample, disputed, tmp_path):
    table = bs.describe(sample.truth, disputed)
    assert table["side"][0] == bs.describe(*sample[::-1])["side"][0]
    assert any(SWAPPED in note for note in table.attrs["notes"])
    bs.write_report(sample.truth, disputed, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count(SWAPPED) == 1
    assert SWAPPED in lesion_rows(sample.truth, disputed)[0]["doubts"]


def test_the_viewers_letters_show_the_dispute(disputed):
    viewer = ViewerModel()
    disputed.add_to(viewer)
    assert sides(viewer, viewer.layers[0]) == ("R?", "L?")


def test_disputed_hemispheres_get_no_volumes(sample, tmp_path):
    path = with_forms(tmp_path / "t1.nii", sample.scan.to_nibabel("t1"), MIRROR)
    whole = bs.measure(bs.segment(path, "tissue")).iloc[0]
    assert whole["brain_ml"] > 1000
    assert whole[["left_hemisphere_ml", "right_ventricle_ml"]].isna().all()


def test_an_mgz_without_geometry_has_no_sides(tmp_path):
    data = bytearray(nib.MGHImage(np.ones((3, 4, 5), np.float32), np.eye(4)).to_bytes())
    data[28:30] = bytes(2)
    (tmp_path / "a.mgz").write_bytes(gzip.compress(data))
    assert not bs.read(tmp_path / "a.mgz").grid.oriented
