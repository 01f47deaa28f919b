"""DICOM SEG and RTSTRUCT, as other people's tools read them."""

import shutil
import subprocess
import sysconfig

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import decimals, enhanced, save, write_series
from hypothesis import example, given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation
from skimage.color import lab2rgb
from skimage.measure import points_in_poly

import napari_brainseg as bs
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.files.dicom.rtstruct_writing import polygons_of
from napari_brainseg.files.scans.labels import labels_on, open_labels

PLANES = np.random.default_rng(0).integers(1000, size=(9, 20, 24)).astype(np.uint16)
OBLIQUE = Rotation.from_euler("xyz", [17, 8, 31], degrees=True).as_matrix()
ANONYMISED = {"PatientSex": "0000", "PatientBirthDate": "XXXX", "PatientAge": "old"}


def rounded(folder):
    for path in write_series(folder, PLANES, 2.55 * np.arange(9), orientation=OBLIQUE[:2].ravel()):
        file = pydicom.dcmread(path)
        file.ImagePositionPatient = decimals(np.round(np.add(file.ImagePositionPatient, 0.04), 1))
        file.ImageOrientationPatient = decimals(np.round(file.ImageOrientationPatient, 3))
        save(file, path)


SOURCES = {
    "anonymised": lambda folder: write_series(folder, PLANES, **ANONYMISED),
    "no thickness": lambda folder: write_series(
        folder, PLANES, SliceThickness=None, PatientSex="U", PixelSpacing=[0.5, 2]
    ),
    "enhanced": lambda folder: save(enhanced(PLANES[:4], [4, 0, 2, 6], [1] * 4), folder / "a"),
    "rounded": rounded,
}


@pytest.fixture(scope="module", params=SOURCES)
def saved(request, tmp_path_factory):
    """A folder with nested labels in each format, the labels, and their grid."""
    folder = tmp_path_factory.mktemp("outlines")
    with pydicom.config.disable_value_validation():
        SOURCES[request.param](folder / "study")
    grid = bs.read(folder / "study").grid
    field = ndi.gaussian_filter(np.random.default_rng(1).normal(size=grid.shape), (2, 2, 0))
    labels = np.digitize(field, np.percentile(field, [30, 60, 85])).astype(np.uint8)
    for name in ("a.dcm", "a.rtstruct.dcm", "a.nii"):
        bs.Result(labels, grid, "tumour", TUMOUR_PARTS).save(folder / name)
    return folder, labels, grid


def tool(name, *arguments):
    program = shutil.which(name, path=sysconfig.get_path("scripts")) or name
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    return done.stdout + done.stderr


def as_itk_places(path, folder):
    placed = sitk.Resample(
        sitk.ReadImage(path),
        sitk.ReadImage(folder / "a.nii"),
        interpolator=sitk.sitkNearestNeighbor,
    )
    return sitk.GetArrayFromImage(placed).T


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
@pytest.mark.parametrize(
    ("name", "kind"), [("a.dcm", "Segmentation"), ("a.rtstruct.dcm", "RTStructureSet")]
)
def test_dciodvfy_finds_no_error(saved, name, kind):
    said = tool("dciodvfy", saved[0] / name).splitlines()
    assert kind in said
    assert not [line for line in said if line.startswith("Error")]


def test_dcmqi_reads_the_same_voxels(saved, tmp_path):
    folder, labels, _ = saved
    tool("segimage2itkimage", "--inputDICOM", folder / "a.dcm", "--outputDirectory", tmp_path)
    found = sum(as_itk_places(path, folder) for path in tmp_path.glob("*.nrrd"))
    np.testing.assert_array_equal(found, labels)


def test_highdicom_reads_the_same_voxels_codes_and_colours(saved, tmp_path):
    folder, labels, _ = saved
    seg = hd.seg.segread(folder / "a.dcm")
    volume = seg.get_volume(combine_segments=True)
    nib.save(nib.Nifti1Image(volume.array, volume.get_affine("RAS")), tmp_path / "b.nii")
    np.testing.assert_array_equal(as_itk_places(tmp_path / "b.nii", folder), labels)
    oedema = seg.get_segment_description(2)
    assert oedema.segmented_property_type == pydicom.sr.codedict.codes.SCT.Edema
    lab = np.divide(oedema.RecommendedDisplayCIELabValue, 0xFFFF) * (100, 255, 255) - (0, 128, 128)
    assert 255 * lab2rgb(lab) == pytest.approx((0x00, 0x9E, 0x73), abs=1)
    sources = {pydicom.dcmread(path).SOPInstanceUID for path in (folder / "study").iterdir()}
    assert {instance for _, _, instance in seg.get_source_image_uids()} == sources


def test_plastimatch_fills_the_contours_to_the_same_voxels(saved, tmp_path):
    folder, labels, _ = saved
    given = ["--input", folder / "a.rtstruct.dcm", "--fixed", folder / "a.nii"]
    tool("plastimatch", "convert", *given, "--output-prefix", tmp_path, "--prefix-format", "nrrd")
    for value, name in TUMOUR_PARTS.items():
        found = as_itk_places(tmp_path / f"{name}.nrrd", folder)
        np.testing.assert_array_equal(found > 0, labels == value)


def test_our_own_seg_knows_what_it_is(saved):
    folder, labels, grid = saved
    np.testing.assert_array_equal(labels_on(folder / "a.dcm", grid), labels)
    assert open_labels(folder / "a.dcm").legend == open_labels(folder / "a.nii").legend


@settings(max_examples=60)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)))
@example(np.isin(np.abs(np.indices((11, 11)) - 5).max(axis=0), (0, 2, 4, 5)))
def test_each_pixel_lies_in_one_polygon_and_each_hole_in_none(mask):
    centres = np.argwhere(np.ones_like(mask))
    polygons = polygons_of(mask)
    covered = sum((points_in_poly(centres, each) for each in polygons), np.zeros(mask.size))
    np.testing.assert_array_equal(covered.reshape(mask.shape), mask)
    assert len(polygons) == ndi.label(mask)[1]


def test_high_label_values_come_back_from_a_seg(tmp_path):
    write_series(tmp_path / "study", PLANES[:2])
    grid = bs.read(tmp_path / "study").grid
    labels = np.array([0, 41, 1035])[PLANES[:2].T % 3]
    bs.Result(labels, grid, "clusters", {1035: "insula"}).save(tmp_path / "a.dcm")
    np.testing.assert_array_equal(labels_on(tmp_path / "a.dcm", grid), labels)
    assert open_labels(tmp_path / "a.dcm").legend.names == {1035: "insula"}
