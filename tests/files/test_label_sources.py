"""Labels that come as contours, as one mask per structure, or on another contrast's grid."""

import shutil
import subprocess

import nibabel as nib
import numpy as np
import pydicom
import pytest
from dicom_files import decimals, item, write_series

import napari_brainseg as bs
from napari_brainseg.cohort.layouts.search import find_cases
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.files.scans.labels import labels_on, open_labels

PLANES = np.random.default_rng(0).integers(1000, size=(9, 30, 34)).astype(np.uint16)
PARTS = np.zeros((34, 30, 9), np.uint8)
PARTS[4:28, 4:26, 1:8], PARTS[10:22, 9:21, 3:6], PARTS[13:19, 12:18, 4] = 2, 3, 1


@pytest.fixture
def study(tmp_path):
    """A patient's series with its structure set, and the series' grid."""
    write_series(tmp_path / "P1" / "series", PLANES)
    grid = bs.read(tmp_path / "P1").grid
    bs.Result(PARTS, grid, "tumour", TUMOUR_PARTS).save(path := tmp_path / "P1" / "a.rtstruct.dcm")
    return path.rename(path.with_name("RS.1.2.3.dcm")), grid


def as_planned(path, grid, regions):
    """Another program's file, in which each region is a round prism: radius, first, last."""
    file = pydicom.dcmread(path)
    frame = file.FrameOfReferenceUID
    file.Manufacturer, file.RTROIObservationsSequence = "Other", []
    file.StructureSetROISequence, file.ROIContourSequence = [], []
    turn = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    for number, (name, (radius, first, last)) in enumerate(regions.items(), 1):
        contours = []
        for plane in range(first, last + 1):
            at = np.c_[16.2 + radius * np.cos(turn), 14.3 + radius * np.sin(turn), [plane] * 40]
            points = decimals(np.ravel(nib.affines.apply_affine(grid.affine, at) * (-1, -1, 1)))
            closed = {"ContourGeometricType": "CLOSED_PLANAR", "NumberOfContourPoints": 40}
            contours.append(item(ContourData=points, **closed))
        roi = item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        file.StructureSetROISequence.append(roi)
        file.ROIContourSequence.append(item(ReferencedROINumber=number, ContourSequence=contours))
    file.save_as(path)


def test_our_structure_set_is_read_back(study, tmp_path):
    path, grid = study
    labels, _, legend = open_labels(path)
    np.testing.assert_array_equal(labels, PARTS)
    assert (legend.kind, legend.names) == ("tumour", TUMOUR_PARTS)
    assert (bs.evaluate(path, PARTS)["dice"] == 1).all()
    # The same scan as NIfTI, with its axes in another order.
    turned = nib.Nifti1Image(PARTS, grid.affine).as_reoriented([[2, -1], [0, 1], [1, -1]])
    np.testing.assert_array_equal(labels_on(path, bs.read(turned).grid), turned.dataobj)
    (case,) = find_cases(tmp_path).cases
    assert case.truth == path


def test_a_structure_set_of_another_scan_is_refused(study, tmp_path):
    for file in write_series(tmp_path / "P2", PLANES):
        other = pydicom.dcmread(file)
        other.SeriesInstanceUID, other.FrameOfReferenceUID = "1.2.3.8", "1.2.3.9"
        other.save_as(file)
    with pytest.raises(bs.InputError, match="drawn on another scan"):
        labels_on(study[0], bs.read(tmp_path / "P2").grid)


def test_a_plans_margins_and_organs_are_no_tumour(study):
    path, grid = study
    regions = {"BODY": (14, 0, 8), "GTV": (5, 3, 5), "Ödem": (9, 2, 6), "PTV_60": (11, 1, 7)}
    as_planned(path, grid, regions)
    assert sorted(open_labels(path).legend.names.values()) == ["GTV", "Ödem"]
    voxels = bs.measure(path).set_index("region")["voxels"]
    assert voxels["whole"] == pytest.approx(5 * np.pi * 81, rel=0.03)
    assert voxels["core"] == pytest.approx(3 * np.pi * 25, rel=0.03)


def test_contours_of_thicker_slices_leave_no_gaps(study):
    path, grid = study
    fine = grid.resampled((34, 30, 27))
    np.testing.assert_array_equal(labels_on(path, fine), PARTS.repeat(3, axis=2))


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="plastimatch is not installed")
def test_contours_are_filled_as_plastimatch_fills_them(study, tmp_path):
    path, grid = study
    as_planned(path, grid, {"GTV": (7.5, 2, 6)})
    nib.save(nib.Nifti1Image(PARTS, grid.affine), fixed := tmp_path / "scan.nii")
    command = ["plastimatch", "convert", "--input", path, "--fixed", fixed]
    command += ["--output-prefix", tmp_path / "masks", "--prefix-format", "nii"]
    subprocess.run(command, check=True, capture_output=True)
    assert bs.evaluate(path, tmp_path / "masks" / "GTV.nii")["dice"][0] > 0.99


@pytest.mark.parametrize("prefix", ["", "P1_"])
@pytest.mark.parametrize(
    ("masks", "regions"),
    [
        ({"tumor_mask": (1, 3), "edema_mask": (2,)}, ["core"]),
        ({"tumor_mask": (1, 2, 3), "edema_mask": (2,)}, ["core"]),
        ({"necrosis_seg": (1,), "edema_seg": (1, 2, 3), "ET_seg": (3,)}, ["core", "enhancing"]),
        (
            {"whole_tumor_mask": (1, 2, 3), "tumor_core_mask": (1, 3), "enhancing_mask": (3,)},
            ["core", "enhancing"],
        ),
    ],
)
def test_one_mask_per_structure_is_one_labelling(tmp_path, prefix, masks, regions):
    (folder := tmp_path / "P1").mkdir()
    images = {name: 255.0 * np.isin(PARTS, values) for name, values in masks.items()}
    for name, image in {**images, "flair": PLANES.T}.items():
        nib.save(nib.Nifti1Image(image, np.eye(4)), folder / f"{prefix}{name}.nii")
    files = [f"P1/{prefix}{name}.nii" for name in ("flair", *masks)]
    (sheet := tmp_path / "a.csv").write_text(f"case,flair,{','.join(masks)}\nP1,{','.join(files)}")
    listed = [find_cases(source).cases[0].true_labels for source in (tmp_path, sheet)]
    for source in (folder, *listed):
        scores = bs.evaluate(PARTS, source, kind="tumour").set_index("region")["dice"]
        assert scores.to_dict() == dict.fromkeys(["foreground", "whole", *regions], 1)


def test_two_raters_masks_are_not_merged(tmp_path):
    for name in ("flair", "tumor_mask_rater1", "tumor_mask_rater2"):
        nib.save(nib.Nifti1Image(PARTS, np.eye(4)), tmp_path / f"{name}.nii")
    assert find_cases(tmp_path).cases[0].truth is None


def test_a_mask_on_another_contrast_moves_with_it():
    (scan, truth), (coarse, drawn) = bs.sample(spacing=2), bs.sample(spacing=3)
    moved = coarse.grid.affine.copy()
    moved[:3, 3] += (6, -4, 3)
    both = bs.read(
        flair=nib.Nifti1Image(scan.images["flair"], scan.grid.affine),
        t1ce=nib.Nifti1Image(coarse.images["t1ce"], moved),
    )
    placed = labels_on(nib.Nifti1Image(drawn.labels, moved), both.grid)
    assert bs.evaluate(placed, truth)["dice"][0] > 0.9


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".seg.nrrd", ".dcm", ".rtstruct.dcm"])
def test_names_in_any_script_are_kept(study, tmp_path, ending):
    names = {1: "Nécrose", 2: "水肿", 3: "Сосуд №1"}
    bs.Result(PARTS, study[1], "taught", names).save(path := tmp_path / f"a{ending}")
    assert open_labels(path, like=study[1]).legend.names == names


@pytest.mark.parametrize("ending", [".label", ".txt", ".ctbl"])
def test_a_table_beside_a_file_names_its_values(tmp_path, ending):
    theirs = np.array([0, 2, 1, 3], np.uint8)[PARTS]
    nib.save(nib.Nifti1Image(theirs, np.eye(4)), path := tmp_path / "seg.nii.gz")
    names = {1: "Ödem", 2: "Nekrose", 3: "enhancing tumor"}
    bs.Result(theirs, bs.read(path).grid, "tumour", names).save(tmp_path / f"seg{ending}")
    assert (bs.evaluate(PARTS, path).set_index("region")["dice"][["core", "whole"]] == 1).all()
