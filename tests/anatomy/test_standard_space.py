"""`to_template` and atlases, on the template itself under a known deformation."""

from functools import cache

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from nibabel.affines import apply_affine, from_matvec
from phantoms import dice
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.core.registration.deformation import AFFINE, SHAPE, jacobians
from napari_brainseg.core.registration.template import read_map

# The brightness of fluid, grey matter and white matter.
LEVELS = {"t1": (20, 60, 100), "t2": (100, 50, 30), "flair": (10, 100, 70)}
CENTRE, RADIUS = (24, -12, 24), 18  # of a tumour against the right ventricle, in template mm
SIZE = (60, 72, 58)
# Oblique, and stored from right to left.
TO_WORLD = from_matvec(Rotation.from_euler("z", 0.1).as_matrix() * [-3, 3, 3], [100, -112, -74])


@cache
def origins():
    """Where each voxel of the scan lies in the template: up to 7 mm from where it is."""
    world = apply_affine(TO_WORLD, np.moveaxis(np.indices(SIZE), 0, -1))
    return world + 4 * np.sin(world[..., [1, 2, 0]] / 20)


@cache
def tissues():
    (grey, _), (white, _), (t1, _) = map(read_map, ("gm", "wm", "t1"))
    index = np.moveaxis(origins() - AFFINE[:3, 3], -1, 0)
    brain, grey, white = (
        ndi.map_coordinates(each, index, float, order=1) / 255
        for each in ((t1 > 0) * np.uint8(255), grey, white)
    )
    return np.stack([(brain - grey - white).clip(0), grey, white], axis=-1)


def within(points, centre, radius):
    return np.linalg.norm(points - np.array(centre, np.float32), axis=-1) <= radius


def nifti(array, affine=TO_WORLD):
    return nib.Nifti1Image(array.astype(np.uint8 if array.dtype == bool else array.dtype), affine)


@cache
def tumour():
    return within(origins(), CENTRE, RADIUS)


@cache
def scan(contrast="t1"):
    image = tissues() @ LEVELS[contrast]
    image[tumour()] = LEVELS[contrast][0]  # It looks like fluid, and so like the ventricle.
    return bs.read(**{contrast: nifti(image.astype(np.float32))})


@cache
def moved(contrast="t1"):
    return bs.to_template(nifti(tumour()), scan(contrast), insist=True)


@cache
def true_tumour():
    axes = np.ogrid[tuple(map(slice, SHAPE))]
    return (
        sum((i + at - c) ** 2 for i, at, c in zip(axes, AFFINE[:3, 3], CENTRE, strict=True))
        <= RADIUS**2
    )


@pytest.mark.parametrize("contrast", LEVELS)
def test_any_contrast_undoes_the_deformation(contrast):
    deformation, grid = moved(contrast).transform.deformation, scan(contrast).grid
    healthy = grid.to_core((tissues()[..., 1:].sum(axis=-1) > 0.5) & ~tumour())
    voxels = np.array(np.nonzero(healthy), np.float32)
    truth = np.array([grid.to_core(origins()[..., axis])[healthy] for axis in range(3)])
    error, affine_error = (
        np.linalg.norm(found - truth, axis=0).mean()
        for found in (deformation.to_template(voxels), apply_affine(deformation.affine, voxels.T).T)
    )
    assert error < min(1.5, affine_error / 2.5)
    assert jacobians(deformation.shifts).min() > 0
    assert dice(moved(contrast).labels, true_tumour()) > 0.88


def test_a_tumour_is_not_squeezed_away():
    squeezed = bs.to_template(nifti(tumour()), scan(), lesion=False, insist=True)
    kept, lost = (each.labels.sum() / true_tumour().sum() for each in (moved(), squeezed))
    assert kept == pytest.approx(1, abs=0.1)
    assert lost < kept - 0.15
    assert "without what is labelled" in moved().notes[0]


def test_itk_applies_the_saved_transform_and_its_inverse(tmp_path):
    files = {name: tmp_path / f"{name}.nii" for name in ("t1", "labels", "o", "to", "back")}
    scan().save(files["t1"])
    nifti(tumour()).to_filename(files["labels"])
    flags = {
        "--t1": "t1",
        "--labels": "labels",
        "-o": "o",
        "--transform": "to",
        "--inverse": "back",
    }
    asked = [str(word) for flag, name in flags.items() for word in (flag, files[name])]
    assert CliRunner().invoke(brainseg, ["to-template", *asked]).exit_code == 0

    def resampled(source, onto, field):
        field = sitk.DisplacementFieldTransform(
            sitk.ReadImage(files[field], sitk.sitkVectorFloat64)
        )
        images = (sitk.ReadImage(files[name]) for name in (source, onto))
        return sitk.GetArrayFromImage(sitk.Resample(*images, field, sitk.sitkNearestNeighbor)).T

    saved = nib.load(files["o"])
    assert (saved.shape, saved.header["sform_code"]) == (SHAPE, 4)
    np.testing.assert_array_equal(saved.affine, read_map("t1")[1])
    assert dice(resampled("labels", "o", "to"), saved.dataobj) > 0.999
    assert dice(resampled("o", "labels", "back"), tumour()) > 0.99


def test_an_image_is_interpolated():
    rightwards = moved().transform.apply(nifti(origins()[..., 0].astype(np.float32)))
    (image,) = rightwards.images.values()
    np.testing.assert_allclose(image[58:138:10, 100, 80], np.arange(-40, 40, 10), atol=2)


def test_an_atlas_gives_overlap_and_distance(tmp_path):
    affine = from_matvec(np.diag([-2.0, 2, 2]), [60, -60, -20])
    points = apply_affine(affine, np.moveaxis(np.indices((60, 50, 40)), 0, -1))
    balls = {"inside": (CENTRE, 9), "far": ((-24, -12, 24), 10)}
    for name, (centre, radius) in balls.items():
        nifti(within(points, centre, radius) * 0.8, affine).to_filename(tmp_path / f"{name}.nii")
    rows = bs.describe(nifti(tumour()), scan(), atlas=tmp_path, by_region=True).set_index("region")
    assert rows["percent_of_region"].to_dict() == {"inside": 100, "far": 0}
    assert rows["percent_of_lesion"]["inside"] == pytest.approx(100 * (9 / RADIUS) ** 3, abs=2)
    # Between the faces of the scan's own voxels.
    gap = ndi.distance_transform_edt(~tumour(), 3)[within(origins(), *balls["far"])].min() - 3
    assert rows["distance_mm"].tolist() == pytest.approx([0, gap], abs=2)

    numbered = nifti(
        within(points, *balls["inside"]) + np.uint8(7) * within(points, *balls["far"]), affine
    )
    row = bs.describe(nifti(tumour()), scan(), atlas=numbered).iloc[0]
    assert (row.atlas_nearest, row.atlas_nearest_mm) == ("label 7", rows["distance_mm"]["far"])
    assert row.atlas_regions.startswith("label 1 1")
    # Its place is by the deformation too: the scan has it 5 mm from there.
    np.testing.assert_allclose(pd.to_numeric(row[["mni_x", "mni_y", "mni_z"]]), CENTRE, atol=1.5)


def test_what_cannot_be_placed_is_refused():
    labels = nifti(tumour())
    with pytest.raises(bs.InputError, match="holds labels"):
        bs.to_template(labels)
    with pytest.raises(bs.InputError, match="one slice"):
        bs.to_template(scan().images["t1"][..., 30])
    with pytest.raises(bs.InputError, match="does not look like a head"):
        bs.to_template(nifti(np.random.default_rng(0).random((30, 30, 30))), insist=True)
    with pytest.raises(bs.InputError, match="Give the scan too"):
        bs.describe(labels, atlas=labels)
    with pytest.raises(bs.InputError, match="outside the template's brain"):
        bs.describe(labels, scan(), atlas=nifti(tumour(), np.diag([3.0, 3, 3, 1])))
