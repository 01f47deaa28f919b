import errno
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from napari_brainseg.files import atomic
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.files.writing import write_labels

VOXELS = np.random.default_rng(0).uniform(1, 100, (9, 8, 3)).astype(np.float32)
AFFINE = nib.affines.from_matvec(
    Rotation.from_euler("xyz", [80, 10, 20], degrees=True).as_matrix() * [-1, 2, 3], [5, -6, 7]
)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


@pytest.fixture
def source(tmp_path):
    nib.save(nib.Nifti1Image(VOXELS, AFFINE), tmp_path / "scan.nii")
    return tmp_path / "scan.nii"


@pytest.mark.parametrize("ending", [".nii", ".NII.GZ", ".nrrd"])
def test_itk_finds_labels_on_the_scan(source, ending):
    result, path = bs.cluster(source), source.with_name(f"out{ending}")
    result.save(path)
    ours, theirs = (
        sitk.ReadImage(path.rename(path.with_name(path.name.lower()))),
        sitk.ReadImage(source),
    )
    np.testing.assert_array_equal(sitk.GetArrayFromImage(ours).T, result.labels)
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(ours, part)(), getattr(theirs, part)(), atol=1e-4)


def test_tiff_has_one_page_per_slice(source):
    result = bs.cluster(source)
    result.save(source.with_name("out.tif"))
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage(source.with_name("out.tif"))), result.labels
    )
    np.testing.assert_array_equal(
        labels_on(source.with_name("out.tif"), result.grid), result.labels
    )


@pytest.mark.parametrize("ending", [".png", ".tif", ".nii.gz", ".nrrd"])
@pytest.mark.parametrize("top", [3, 300])
def test_a_picture_gains_no_millimetres(tmp_path, ending, top):
    Image.fromarray(VOXELS[..., 0].astype(np.uint8)).save(tmp_path / "scan.png")
    grid, path = bs.read(tmp_path / "scan.png").grid, tmp_path / f"out{ending}"
    labels = (VOXELS[..., 0] > 50) * top
    write_labels(path, labels, grid)
    np.testing.assert_array_equal(labels_on(path, grid), labels)
    assert not bs.read(path).grid.sized
    over_picture = sitk.Resample(sitk.ReadImage(path), sitk.ReadImage(tmp_path / "scan.png"))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(over_picture), labels)


def test_the_header_keeps_its_geometry_and_nothing_else(tmp_path):
    image = nib.Nifti1Image(VOXELS, AFFINE, dtype=np.uint8)
    image.set_qform(np.diag([1, 2, 3, 1]), "scanner")
    image.set_sform(AFFINE, "mni")
    image.header["descrip"] = "Zebediah"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Zebediah"))
    nib.save(image, tmp_path / "a.nii")
    labels = np.resize(np.float32([0, 0.9882, 2.0235, 2.99995]), VOXELS.shape)
    write_labels(tmp_path / "out.nii", labels, bs.read(tmp_path / "a.nii").grid)
    saved = nib.load(tmp_path / "out.nii")
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(saved, form)(coded=True), getattr(image, form)(coded=True))
    assert (saved.get_data_dtype(), saved.dataobj.slope, saved.dataobj.inter) == (np.uint8, 1, 0)
    assert np.unique(saved.dataobj).tolist() == [0, 1, 2, 3]
    assert b"Zebediah" not in (tmp_path / "out.nii").read_bytes()


def test_a_float_slice_fills_a_png(tmp_path):
    bs.read(np.array([[-1, 0], [np.nan, 3]])).save(tmp_path / "a.png")
    assert np.asarray(Image.open(tmp_path / "a.png")).tolist() == [[0, 16384], [0, 65535]]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("a.jpg", "names no format"),
        ("a", "names no format"),
        ("a.png", "a PNG is one slice"),
        ("no/a.nii", "does not exist"),
        (".", "folder"),
        ("a" * 300 + ".nii", "could not be written"),
    ],
)
def test_impossible_outputs(source, name, said):
    with pytest.raises(bs.InputError, match=said):
        bs.read(source).save(source.parent / name)
    assert list(source.parent.iterdir()) == [source]


@posix
def test_only_outputs_are_replaced_and_only_on_request(source):
    scan, old = bs.read(source), source.with_name("old.nii")
    old.write_text("corrected by hand")
    with pytest.raises(bs.InputError, match="overwrite"):
        scan.save(old)
    assert old.read_text() == "corrected by hand"
    source.with_name("soft.nii").symlink_to(source)
    source.with_name("hard.nii").hardlink_to(source)
    for name in ("scan.nii", "soft.nii", "hard.nii"):
        with pytest.raises(bs.InputError, match="is an input"):
            scan.save(source.with_name(name), overwrite=True)


@posix
def test_permissions_are_the_usual_ones(source):
    path = source.with_name("out.nii")
    bs.read(source).save(path)
    assert path.stat().st_mode == source.stat().st_mode
    path.chmod(0o600)
    bs.read(source).save(path, overwrite=True)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Full"), bs.InputError)],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, fault, raised):
    def write():
        with writing_whole(tmp_path / "a.csv", overwrite=True) as temporary:
            temporary.write_text("half")
            raise fault

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(raised):
        write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "old"}


NO_ROOM = """
import pathlib, resource, sys
import numpy as np, napari_brainseg as bs
scan = bs.read(np.random.default_rng(0).random((200, 200)))
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for path in list(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        scan.save(path, overwrite=True)
    except bs.InputError as error:
        print(error)
"""


@posix
def test_every_writer_notices_that_there_is_no_room(tmp_path):
    old = {f"a{ending}": "old" for ending in (".nii", ".nii.gz", ".nrrd", ".png", ".tif")}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    said = subprocess.check_output([sys.executable, "-B", "-c", NO_ROOM, tmp_path], text=True)
    assert said.count("could not be written") == len(old)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == old


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with (
        pytest.raises(bs.InputError, match="already exists"),
        writing_whole(tmp_path / "a", overwrite=False),
    ):
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


def voxels_in_itk(path, onto):
    """A file's voxels as an ITK-based viewer shows them over another file."""
    images = [sitk.ReadImage(each) for each in (path, onto)]
    images = [sitk.JoinSeries([each]) if each.GetDimension() == 2 else each for each in images]
    return sitk.GetArrayFromImage(sitk.Resample(*images, interpolator=sitk.sitkNearestNeighbor))


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize("name", ["slice.mha", "slice.nrrd", "volume.mhd"])
def test_a_file_without_orientation_keeps_its_place(tmp_path, name, ending):
    source, flat = tmp_path / name, name.startswith("slice")
    image = sitk.GetImageFromArray(VOXELS[..., 0] if flat else VOXELS)
    image.SetOrigin((5, -6, 7))
    image.SetSpacing((1, 2, 3))
    if flat:
        image.SetDirection((0.8, -0.6, 0.6, 0.8))
    sitk.WriteImage(image, source)
    if not flat:
        lines = source.read_text().splitlines(keepends=True)
        source.write_text("".join(line for line in lines if not line.startswith("Transform")))
    bs.read(source).save(saved := tmp_path / f"out{ending}")
    np.testing.assert_array_equal(voxels_in_itk(saved, source), voxels_in_itk(source, source))


@pytest.mark.parametrize("columns", [8, 5])
@pytest.mark.parametrize("size", [1, 25.4 / 72])
def test_a_mask_drawn_on_a_picture_in_an_itk_viewer(tmp_path, columns, size):
    grey = VOXELS[:8, :columns, 0].astype(np.uint8)
    Image.fromarray(grey).save(picture := tmp_path / "a.png")
    drawn = sitk.GetImageFromArray(np.uint8(grey > 30)[None])
    drawn.SetSpacing((size, size, 1))
    sitk.WriteImage(drawn, mask := tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(bs.cluster(picture, mask=mask).labels > 0, grey > 30)
    bs.read(mask).save(tmp_path / "back.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "back.png"), grey > 30)


@pytest.mark.parametrize("given", [lambda path: f"~/{path.name}", nib.load, bs.read])
def test_a_mask_is_never_replaced(source, monkeypatch, given):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(source.parent))
    nib.save(nib.Nifti1Image(np.uint8(VOXELS > 9), AFFINE), mask := source.with_name("mask.nii"))
    with pytest.raises(bs.InputError, match="is an input"):
        bs.cluster(source, mask=given(mask)).save(mask, overwrite=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not Unicode")
def test_a_name_that_is_not_unicode(source):
    bs.read(source).save(path := source.with_name(os.fsdecode(b"\xff.nrrd")))
    np.testing.assert_array_equal(*(next(iter(bs.read(x).images.values())) for x in (path, source)))


@pytest.mark.parametrize(("refusals", "held"), [(2, "new"), (99, "old")])
def test_a_file_that_windows_holds_open_is_waited_for(tmp_path, monkeypatch, refusals, held):
    left, replace = iter(range(refusals)), Path.replace

    def busy(source, target):
        if next(left, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", busy)
    monkeypatch.setattr(atomic, "_PAUSES", (0,) * 5)
    (tmp_path / "a.csv").write_text("old")
    outcome = nullcontext() if held == "new" else pytest.raises(bs.InputError, match="Close it")
    with outcome, writing_whole(tmp_path / "a.csv", overwrite=True) as temporary:
        temporary.write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": held}


def test_a_disk_without_permissions_is_written(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(os, "chmod", Mock(side_effect=PermissionError(errno.EPERM, "No modes")))
    with writing_whole(tmp_path / "a.csv", overwrite=True) as temporary:
        temporary.write_text("new")
    assert (tmp_path / "a.csv").read_text() == "new"


def test_a_failure_to_clean_up_does_not_hide_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "unlink", Mock(side_effect=PermissionError(errno.EACCES, "In use")))
    with (
        pytest.raises(bs.InputError, match="Full"),
        writing_whole(tmp_path / "a.csv", overwrite=False),
    ):
        raise OSError(errno.ENOSPC, "Full")
