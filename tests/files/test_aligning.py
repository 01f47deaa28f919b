import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation
from skimage.registration import phase_cross_correlation

import napari_brainseg as bs


@pytest.fixture(scope="module")
def head(sample):
    return {
        name: nib.Nifti1Image(image, sample.scan.grid.affine)
        for name, image in sample.scan.images.items()
    }


def moved(image, mm, degrees):
    """The same header around a head that has moved."""
    turn = Rotation.from_rotvec(np.array([2, -1, 2]) / 3 * degrees, degrees=True).as_matrix()
    centre, shift = (
        np.array(image.shape) / 2,
        np.array([1, 2, -2]) / 3 * mm / image.header.get_zooms(),
    )
    voxels = ndi.affine_transform(image.get_fdata(), turn, centre - turn @ centre + shift, order=1)
    return nib.Nifti1Image(voxels, image.affine)


def offset_in_voxels(found, true):
    """The shift that is left, by the peak of the phase correlation, in the worse half."""
    halves = zip(np.array_split(found, 2), np.array_split(true, 2), strict=True)
    taper = lambda half: half * np.hanning(len(half)).reshape(-1, *[1] * (half.ndim - 1))  # noqa: E731
    shifts = [phase_cross_correlation(taper(a), taper(b), upsample_factor=10)[0] for a, b in halves]
    return np.linalg.norm(shifts, axis=1).max()


def test_aligned_contrasts_are_untouched(head):
    turned = head["t1"].as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    scan = bs.read(**head | {"t1": turned})
    for name, image in head.items():
        np.testing.assert_array_equal(scan.images[name], image.dataobj)
    assert scan.notes == ()


@pytest.mark.parametrize(("name", "mm", "degrees"), [("t1", 5, 5), ("t2", 3, 0), ("t1ce", 15, 12)])
def test_a_moved_head_is_brought_back(head, name, mm, degrees):
    scan = bs.read(flair=head["flair"], **{name: moved(head[name], mm, degrees)})
    assert offset_in_voxels(scan.images[name], head[name].get_fdata()) < 0.4
    assert f"{name} was registered" in scan.notes[0]


@pytest.mark.parametrize("elsewhere", [0, 150])
def test_another_grid_comes_back_on_the_flair(head, elsewhere):
    thick = (
        moved(head["t2"], 4, 4)
        .slicer[3:-2, ::-1, ::2]
        .as_reoriented(np.array([[1, 1], [2, 1], [0, 1]]))
    )
    affine = nib.affines.from_matvec(np.eye(3), [0, elsewhere, 0]) @ thick.affine
    other = nib.Nifti1Image(thick.get_fdata(), affine)
    scan = bs.read(t2=other, flair=head["flair"])
    np.testing.assert_allclose(scan.grid.affine, head["flair"].affine)
    assert offset_in_voxels(scan.images["t2"], head["t2"].get_fdata()) < 0.4
    np.testing.assert_array_equal(
        bs.align(other, to=head["flair"]).images["image"], scan.images["t2"]
    )


def test_a_thin_slab_is_left_alone(head):
    middle = head["flair"].shape[2] // 2
    slabs = {name: image.slicer[..., middle : middle + 2] for name, image in head.items()}
    assert bs.read(**slabs).notes == ()


def test_a_moved_slice(head):
    flair, t1 = (head[name].get_fdata()[..., head[name].shape[2] // 2] for name in ("flair", "t1"))
    turned = ndi.shift(ndi.rotate(t1, 4, reshape=False, order=1), (2, -1), order=1)
    assert offset_in_voxels(bs.read(flair=flair, t1=turned).images["t1"], t1) < 0.5


def test_what_is_no_head_is_never_moved(head):
    noise = np.random.default_rng(0).random(head["flair"].shape)
    scan = bs.read(flair=head["flair"], t2=nib.Nifti1Image(noise, head["flair"].affine))
    np.testing.assert_array_equal(scan.images["t2"], noise)
    assert "does not match" in scan.notes[0]
    with pytest.raises(bs.InputError, match="could not be registered"):
        bs.read(flair=head["flair"], t2=nib.Nifti1Image(noise[2:], head["flair"].affine))


def test_small_images_follow_their_headers():
    ramp = np.broadcast_to(np.arange(16.0)[:, None, None], (16, 16, 16))
    fine = nib.Nifti1Image(ramp, np.eye(4))
    scan = bs.read(flair=fine, t2=fine.slicer[::2])
    np.testing.assert_allclose(scan.images["t2"][:15], ramp[:15])
    far = nib.Nifti1Image(ramp, nib.affines.from_matvec(np.eye(3), [100, 0, 0]))
    with pytest.raises(bs.InputError, match="could not be registered"):
        bs.read(flair=fine, t2=far)


@pytest.mark.parametrize("signs", [(-1, 1, 1), (-1, -1, 1)])
def test_a_header_that_mirrors_or_turns_the_head_is_ignored(head, signs):
    voxels = np.asarray(head["t2"].dataobj)
    scan = bs.read(flair=head["flair"], t2=nib.Nifti1Image(voxels, np.diag([*signs, 0.5]) * 2))
    np.testing.assert_array_equal(scan.images["t2"], voxels)
    assert "voxel for voxel" in scan.notes[0]


def test_a_contrast_that_covers_half_the_head_puts_the_result_in_doubt(head):
    scan = bs.read(flair=head["flair"], t2=head["t2"].slicer[:, :, 44:])
    (doubt,) = bs.cluster(scan).doubts
    assert "t2 covers only" in doubt
