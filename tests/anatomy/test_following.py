import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation
from skimage.transform import downscale_local_mean

from napari_brainseg.core.longitudinal.common_space import CommonSpace
from napari_brainseg.core.longitudinal.consensus import agreed
from napari_brainseg.core.longitudinal.outline import Outline
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.longitudinal.visit import VisitScan, register_visits
from napari_brainseg.measures.change_table import PRODUCT, VOLUME, crossed


def error_in_mm(sample, degrees, gain, contrasts):
    """After a known motion, in either order."""
    scan = sample.scan
    affine, image = scan.grid.affine, scan.images[contrasts[1]]
    brain = ndi.binary_erosion(
        ndi.binary_fill_holes(scan.images["t1"] > scan.images["t1"].mean()), iterations=4
    )
    motion = from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), (3, -4, 2))
    back = np.linalg.solve(motion @ affine, affine)
    moved = [ndi.affine_transform(x, back, order=1) for x in (image * gain, brain.astype("f"))]
    first = VisitScan({contrasts[0]: scan.images[contrasts[0]]}, affine, brain)
    second = VisitScan({contrasts[1]: moved[0]}, affine, moved[1] > 0.5)
    points = apply_affine(affine, np.argwhere(brain)[::500])
    found = [register_visits(first, second), register_visits(second, first)[::-1]]
    return [
        np.linalg.norm(apply_affine(b @ np.linalg.inv(a) - motion, points), axis=1).mean()
        for a, b in found
    ]


@settings(max_examples=3)
@given(st.tuples(*[st.floats(-14, 14)] * 3), st.sampled_from([1e-3, 1, 500]))
def test_a_known_motion_is_found_whichever_visit_is_first(sample, degrees, gain):
    forth, back = error_in_mm(sample, degrees, gain, ["t1", "t1"])
    assert forth < 0.15
    assert back == pytest.approx(forth, abs=0.005)


def test_a_motion_between_two_contrasts(sample):
    assert max(error_in_mm(sample, (7, -5, 4), 1, ["t1", "t2"])) < 0.8


@pytest.mark.parametrize(
    ("limits", "now", "nadir", "minor", "expected"),
    [
        (VOLUME, 140, 100, False, "increase"),
        (VOLUME, 139, 100, False, "none"),
        (VOLUME, 28, 20, False, "increase"),
        (VOLUME, 35, 100, False, "decrease"),
        (VOLUME, 36, 100, False, "none"),
        (VOLUME, 60, 100, True, "minor decrease"),
        (VOLUME, 61, 100, True, "none"),
        (VOLUME, 0, 0, False, "decrease"),
        (PRODUCT, 125, 100, False, "increase"),
        (PRODUCT, 124, 100, False, "none"),
        (PRODUCT, 50, 100, False, "decrease"),
        (PRODUCT, 51, 100, False, "none"),
        (PRODUCT, 75, 100, True, "minor decrease"),
    ],
)
def test_ranos_thresholds_from_a_baseline_of_100(limits, now, nadir, minor, expected):
    assert crossed(now, 100, nadir, limits, minor) == expected


@pytest.mark.parametrize(("asked", "step"), [(1, 2), (2, 2), (4, 4), (6, 6)])
def test_a_coarser_space_has_the_same_field_of_view_and_is_never_finer(asked, step):
    images = np.random.default_rng(0).random((2, 1, 12, 6, 18), np.float32)
    brains, to_visits = images[:, 0] > 0.5, np.array([np.eye(4)] * 2)
    space = CommonSpace(["t1"], images, brains, brains[0], to_visits, 2, 2).coarser(asked)
    assert space.spacing == (step,) * 3
    block = step // 2
    expected = downscale_local_mean(images, (1, 1, block, block, block))
    np.testing.assert_allclose(space.images, expected, atol=1e-6)
    np.testing.assert_allclose(apply_affine(space.to_visits[1], (0, 0, 0)), (block - 1) / 2)


def voted_classes(first, second, *, changed=False, **first_is):
    """The second visit's labels, after a vote between two that lie on one grid."""
    outlines = [
        Outline({"lesions": each > 0}, (1.0,) * 3, classes=each, **options)
        for each, options in ((first, first_is), (second, {"confidence": 0.5}))
    ]
    flow, spots = np.zeros((3, *first.shape), np.float32), np.zeros((2, *first.shape), bool)
    pair = Pair(np.array([np.eye(4)] * 2), flow, np.full(first.shape, changed), spots)
    outline = agreed(outlines, [pair], speck=1)[1]
    return outline.classes * outline.mask


def bands(*values):
    return np.pad(np.repeat(values, 6)[:, None, None] * np.ones((8, 8), int), 4)


def test_a_users_classes_carry_to_where_nothing_changed():
    drawn, automatic = bands(9, 2, 9, 0), bands(2, 5, 0, 5)
    np.testing.assert_array_equal(voted_classes(drawn, automatic, given=True), drawn)
    alone = voted_classes(drawn, automatic, given=True, changed=True)
    np.testing.assert_array_equal(alone, automatic)


def test_visits_that_disagree_never_settle_on_a_third_class():
    first, second = bands(9, 9, 5), bands(2, 2, 5)
    voted = voted_classes(first, second, confidence=0.55)
    assert ((voted == first) | (voted == second)).all()
    assert (voted[6:14, 6:10, 6:10] == 9).all()
