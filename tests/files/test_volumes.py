import gzip
import tracemalloc

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from napari_brainseg.files.loading import check_size
from napari_brainseg.files.scans.assembling import read_all

VOXELS = np.random.default_rng(0).uniform(1, 100, (16, 14, 12)).astype(np.float32)
OBLIQUE = nib.affines.from_matvec(
    Rotation.from_euler("xyz", [100, 10, 20], degrees=True).as_matrix() * [-1, 2, 3], [5, -6, 7]
)


def nifti(path, voxels=VOXELS, affine=OBLIQUE, kind=nib.Nifti1Image):
    nib.save(kind(voxels, affine), path)
    return path


def only(scan):
    (voxels,) = scan.images.values()
    return voxels


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii", nib.Nifti1Image),
        ("a.nii.gz", nib.Nifti2Image),
        ("a.hdr", nib.Nifti1Pair),
        ("a.img", nib.Nifti1Pair),
        ("a.img", nib.Spm2AnalyzeImage),
        ("a.mgz", nib.MGHImage),
        ("a.mgh", nib.MGHImage),
    ],
)
def test_nibabel_formats(tmp_path, name, kind):
    scan = bs.read(nifti(tmp_path / name, kind=kind))
    np.testing.assert_array_equal(only(scan), VOXELS)
    scan.save(tmp_path / "out.nii.gz")
    np.testing.assert_allclose(nib.load(tmp_path / "out.nii.gz").affine, OBLIQUE, atol=1e-4)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
def test_itk_formats(tmp_path, name):
    sitk.WriteImage(sitk.ReadImage(nifti(tmp_path / "a.nii")), tmp_path / name)
    scan = bs.read((tmp_path / name).rename(tmp_path / f"Schädel 脑 {name}".upper()))
    np.testing.assert_array_equal(only(scan), VOXELS)
    np.testing.assert_allclose(scan.grid.affine, OBLIQUE, atol=1e-4)
    assert scan.grid.sized
    assert scan.grid.oriented


_SHORTS = VOXELS.astype(">i2").tobytes("F")
_SLICES = {f"s{n:02}.raw": _SHORTS[448 * n : 448 * (n + 1)] for n in range(12)}
_LISTED = "LIST\n" + "\n".join(_SLICES) + "\n"
_NRRD = "NRRD0004\ntype: short\nendian: big\ndimension: 3\nsizes: 16 14 12\n"
_PLACED = "space directions: (0,2,0) (-1,0,0) (0,0,3)\nspace origin: (5,6,7)\n"
_META = "NDims = 3\nDimSize = 16 14 12\nElementType = MET_SHORT\nElementByteOrderMSB = True\n"
_LOCAL = "ElementDataFile = LOCAL\n"
_TEXT = " ".join(map(str, VOXELS.astype(int).ravel("F"))).encode() + b"\n"
OTHER_WRITERS = {
    "ras.nrrd": (f"{_NRRD}space: RAS\n{_PLACED}encoding: raw\n\n", _SHORTS),
    "las.nrrd": (f"{_NRRD}space: left-anterior-superior\n{_PLACED}encoding: text\n\n", _TEXT),
    "spaced.nrrd": (f"{_NRRD}spacings: 1 2 3\nencoding: gzip\n\n", gzip.compress(_SHORTS)),
    "hex.nrrd": (f"{_NRRD}encoding: hex\n\n", _SHORTS.hex().encode()),
    "capitals.nrrd": (f"{_NRRD.replace('big', 'BIG')}encoding: RAW\n\n", _SHORTS),
    "own-keys.nrrd": (f"{_NRRD}encoding: raw\ntype:=T1\nnote:=a\nnote:=b\n\n", _SHORTS),
    "loose.nrrd": (f"{_NRRD}space: LPS\n{_PLACED.replace(',', ', ')}encoding: raw\n\n", _SHORTS),
    "edges.nrrd": (f"{_NRRD}spacings: 1 2 3\naxis mins: 4 5 6\nencoding: raw\n\n", _SHORTS),
    "numeric.mha": (f"{_META.replace('True', '1')} {_LOCAL}", _SHORTS),
    "listed.nhdr": (f"{_NRRD}encoding: raw\ndata file: {_LISTED}", b""),
    "numbered.nhdr": (f"{_NRRD}encoding: raw\ndata file: s%02d.raw 11 0 -1\n", b""),
    "text.mha": (f"{_META.replace('True', 'False')}BinaryData = False\n{_LOCAL}", _TEXT),
    "sized.mha": (
        f"{_META}ElementSize = 1 2 3\nPosition = 5 6 7\n{_LOCAL}",
        _SHORTS,
    ),
    "listed.mhd": (f"{_META}ElementDataFile = {_LISTED}", b""),
    "numbered.mhd": (f"{_META}ElementDataFile = s%02d.raw 0 11 1\n", b""),
    "skipped.mhd": (f"{_META}HeaderSize = -1\nElementDataFile = after.raw\n", b""),
}


@pytest.mark.parametrize("name", OTHER_WRITERS)
def test_other_writers_headers_are_read_as_itk_reads_them(tmp_path, name):
    header, voxels = OTHER_WRITERS[name]
    files = {**_SLICES, "after.raw": b"header" + _SHORTS, name: header.encode() + voxels}
    for each, content in files.items():
        (tmp_path / each).write_bytes(content)
    scan, theirs = bs.read(tmp_path / name), sitk.ReadImage(tmp_path / name)
    np.testing.assert_array_equal(only(scan), sitk.GetArrayFromImage(theirs).T)
    to_lps = np.diag([-1, -1, 1, 1]) if scan.grid.oriented else np.eye(4)
    corner = to_lps @ scan.grid.affine @ (15, 13, 11, 1)
    np.testing.assert_allclose(corner[:3], theirs.TransformIndexToPhysicalPoint((15, 13, 11)))


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd", "a.hdr"])
def test_a_missing_half_is_named(tmp_path, name):
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / name)
    next(path for path in tmp_path.iterdir() if path.name != name).unlink()
    with pytest.raises(bs.InputError, match="Copy both"):
        bs.read(tmp_path / name)


def test_a_sheared_sform_is_carried_through(tmp_path):
    affine = np.eye(4)
    affine[0, 1] = 0.1
    scan = bs.read(nifti(tmp_path / "a.nii", affine=affine))
    np.testing.assert_array_equal(only(scan), VOXELS)
    for step in (scan, bs.preprocess(scan, denoise="gaussian", normalise="zscore")):
        bs.cluster(step).save(tmp_path / "out.nii", overwrite=True)
        saved = nib.load(tmp_path / "out.nii")
        np.testing.assert_allclose(saved.affine, affine, atol=1e-5)
        assert saved.header["qform_code"] == 0


def test_a_trailing_axis_of_one_is_dropped(tmp_path):
    plain = bs.cluster(nifti(tmp_path / "a.nii")).labels
    np.testing.assert_array_equal(
        bs.cluster(nifti(tmp_path / "b.nii", VOXELS[..., None])).labels, plain
    )
    assert plain.shape == VOXELS.shape


@pytest.mark.parametrize(
    "shape", [(64, 64, 3), (3, 64, 64), (64, 64, 4), (64, 64, 8, 3), (6, 5, 4, 1, 2)]
)
def test_scalar_axes_are_never_colour(tmp_path, shape):
    voxels = np.random.default_rng(0).integers(0, 255, shape, dtype=np.uint8)
    scans = read_all(nifti(tmp_path / "a.nii", voxels))
    stacked = np.stack([only(scan) for scan in scans], axis=-1)
    np.testing.assert_array_equal(stacked.reshape(shape), voxels)
    assert len({scan.name for scan in scans}) == len(scans)


@pytest.mark.parametrize("shape", [(16, 14), (16, 14, 1), (16, 1, 14), (1, 16, 14)])
def test_one_slice_keeps_its_shape(tmp_path, shape):
    result = bs.cluster(nifti(tmp_path / "a.nii", VOXELS[..., 0].reshape(shape)))
    result.save(tmp_path / "out.nii")
    np.testing.assert_array_equal(nib.load(tmp_path / "out.nii").dataobj, result.labels)
    np.testing.assert_array_equal(result.labels.ravel(), bs.cluster(VOXELS[..., 0]).labels.ravel())
    assert result.labels.shape == shape


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_contrasts_survive_a_4d_file(tmp_path, ending):
    first, second = nifti(tmp_path / "a.nii"), nifti(tmp_path / "b.nii", VOXELS * 2)
    path = tmp_path / f"both{ending}"
    bs.read(t1ce=second, flair=first).save(path)
    scan = bs.read(path)
    assert list(scan.images) == ["flair", "t1ce"]
    np.testing.assert_array_equal(scan.images["t1ce"], VOXELS * 2)
    np.testing.assert_array_equal(bs.read(t1ce=path).images["t1ce"], VOXELS * 2)
    np.testing.assert_array_equal(bs.read(path, series={"t2": 2}).images["t2"], VOXELS * 2)
    with pytest.raises(bs.InputError, match="volume 2"):
        bs.read(t2=path)


@pytest.mark.parametrize(("unit", "mm"), [("meter", 1000), ("micron", 1e-3), ("unknown", 1)])
def test_nifti_units(tmp_path, unit, mm):
    image = nib.Nifti1Image(VOXELS, np.diag([1 / mm, 2 / mm, 3 / mm, 1]))
    image.header.set_xyzt_units(unit, "sec")
    nib.save(image, tmp_path / "a.nii")
    scan = bs.read(tmp_path / "a.nii")
    assert scan.grid.spacing == pytest.approx((1, 2, 3))
    scan.save(tmp_path / "out.nii")
    assert nib.load(tmp_path / "out.nii").header.get_xyzt_units()[0] == unit


def test_nrrd_units(tmp_path):
    header = {"space": "RAS", "space directions": np.eye(3) / 10, "space units": ["cm"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), VOXELS, header)
    np.testing.assert_allclose(bs.read(tmp_path / "a.nrrd").grid.affine, np.eye(4))
    nrrd.write(str(tmp_path / "b.nrrd"), VOXELS)
    assert not bs.read(tmp_path / "b.nrrd").grid.sized


def test_big_endian_with_slope_and_intercept(tmp_path):
    image = nib.Nifti1Image(VOXELS - 50, OBLIQUE, nib.Nifti1Header(endianness=">"), dtype=np.int16)
    nib.save(image, tmp_path / "a.nii")
    expected = nib.load(tmp_path / "a.nii").get_fdata()
    np.testing.assert_allclose(only(bs.read(tmp_path / "a.nii")), expected, atol=1e-4)


def test_endings_may_be_upper_case_or_lie_about_gzip(tmp_path):
    plain = nifti(tmp_path / "a.nii").read_bytes()
    for name, content in {"T1.NII.GZ": gzip.compress(plain), "b.nii.gz": plain}.items():
        (tmp_path / name).write_bytes(content)
        np.testing.assert_array_equal(only(bs.read(tmp_path / name)), VOXELS)


@pytest.mark.parametrize(
    "name", ["a.nii", "a.nii.gz", "a.mgz", "a.nrrd", "a.mha", "z.mha", "a.tif", "a.png"]
)
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_truncated_files(tmp_path, capfd, caplog, name, share):
    path = tmp_path / name
    if name == "a.mgz":
        nifti(path, kind=nib.MGHImage)
    else:
        voxels = (VOXELS * 600).astype(np.uint16)
        sitk.WriteImage(
            sitk.GetImageFromArray(voxels[0] if name == "a.png" else voxels), path, name == "z.mha"
        )
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(bs.InputError, match=name):
        bs.read(path)
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_a_flipped_bit_is_noticed(tmp_path):
    content = bytearray(gzip.compress(nifti(tmp_path / "a.nii").read_bytes(), compresslevel=0))
    content[2000] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(bs.InputError, match="damaged"):
        bs.read(tmp_path / "a.nii.gz")


@pytest.mark.parametrize("value", [0, np.nan])
def test_an_impossible_affine(tmp_path, value):
    image = nib.Nifti1Image(VOXELS, None)
    image.header["sform_code"] = 1
    image.header["srow_x"] = value
    nib.save(image, tmp_path / "a.nii")
    with pytest.raises(bs.InputError, match="geometry"):
        bs.read(tmp_path / "a.nii")


@pytest.mark.parametrize("shape", [(3000, 3000, 3000), (512, 512, 512, 9), (20000, 20000)])
def test_size_is_refused_from_the_header(tmp_path, shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    sizes = " ".join(map(str, shape))
    (tmp_path / "a.nrrd").write_text(
        f"NRRD0004\ntype: float\ndimension: {len(shape)}\nsizes: {sizes}\n"
        "encoding: raw\nendian: little\n\n"
    )
    tracemalloc.start()
    for name in ("a.nii", "a.nrrd"):
        with pytest.raises(bs.InputError, match="too large"):
            bs.read(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_half_millimetre_head_in_four_contrasts_is_within_the_limit():
    assert check_size((512, 512, 512), "head", 4) is None


def test_arrays_are_copied_and_frozen():
    array = VOXELS.copy()
    scan = bs.read(array, spacing=(1, 2, 3))
    array[:] = 0
    np.testing.assert_array_equal(only(scan), VOXELS)
    assert not only(scan).flags.writeable
    assert scan.grid.spacing == (1, 2, 3)
    assert bs.read(array, channel_axis=-1).grid.shape == (16, 14)


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        (None, {}, "No image"),
        ("nowhere.nii", {}, "does not exist"),
        ("", {}, "does not exist"),
        (__file__, {}, "cannot be read"),
        (object(), {}, "not an image"),
        (np.ones(5), {}, "neither a slice nor a volume"),
        (np.ones((2, 3, 4, 5)), {}, "channel_axis"),
        (np.ones((0, 3)), {}, "empty"),
        (VOXELS * 1j, {}, "not real numbers"),
        (VOXELS, {"channel_axis": 3}, "no axis 3"),
        (VOXELS, {"spacing": (1, 1)}, "3 positive sizes"),
        (VOXELS, {"spacing": (1, 0, np.nan)}, "3 positive sizes"),
        (nib.Nifti1Image(VOXELS, OBLIQUE), {"spacing": (1, 1, 1)}, "contradicts"),
        ([VOXELS, VOXELS[1:]], {}, "cannot be aligned"),
        ([VOXELS, VOXELS[0]], {}, "all as volumes"),
    ],
)
def test_bad_sources(source, options, said):
    with pytest.raises(bs.InputError, match=said):
        bs.read(source, **options)


def test_a_name_suggests_the_contrast_but_a_keyword_decides(tmp_path):
    path = nifti(tmp_path / "sub-01_FLAIR.nii")
    assert list(bs.read(path).images) == ["flair"]
    assert "FLAIR" in bs.read(path).notes[0]
    assert list(bs.read(t2=path).images) == ["t2"]
    assert list(bs.read([path, path]).images) == ["flair", "image"]


def test_a_folder_of_one_patient(tmp_path):
    for name in ("x_t1.nii", "x_flair.nii", "x_flair_seg.nii"):
        nifti(tmp_path / name)
    assert list(bs.read(tmp_path).images) == ["flair", "t1"]
    assert [scan.name for scan in read_all(tmp_path)] == ["x_flair", "x_flair_seg", "x_t1"]
    nifti(tmp_path / "y_flair.nii")
    with pytest.raises(bs.InputError, match="y_flair"):
        bs.read(tmp_path)


def test_no_voxel_size_is_not_one_millimetre(tmp_path):
    content = bytearray(nifti(tmp_path / "a.nii", affine=None).read_bytes())
    content[80:92] = bytes(12)
    (tmp_path / "a.nii").write_bytes(content)
    assert not bs.read(tmp_path / "a.nii").grid.sized


def test_non_finite_voxels_are_left_out_and_counted(tmp_path):
    clean = np.broadcast_to(np.repeat(np.float32([100, 200, 300]), [5, 5, 6]), (16, 16, 16))
    faulty = clean.copy()
    faulty[3, 3, 3], faulty[9, 9, 9] = np.nan, np.inf
    result = bs.cluster(nifti(tmp_path / "a.nii", faulty))
    np.testing.assert_array_equal(result.labels, bs.cluster(clean).labels * np.isfinite(faulty))
    assert "2 non-finite" in " ".join(result.notes)
