from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import dice
from scipy import ndimage as ndi
from slices import SPACING, cut

import napari_brainseg as bs
from napari_brainseg.api.refiners import with_strokes
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.detect import slices as detection
from napari_brainseg.core.detect.tumour import tumour
from napari_brainseg.core.head import Head


def find(head, strokes=None, method="fcm", mask=None):
    settings = {"method": method, "rng": 0}
    if strokes is None or not strokes.any():
        return tumour(head, mask=mask, **settings)
    return with_strokes(partial(tumour, **settings), head, mask, strokes, None, settings)


def outline(*arguments, **options):
    return find(*arguments, **options).labels > 0


def with_flair(image):
    return Head({"flair": image.astype(np.float32)}, SPACING)


def dab(region, value=1):
    """A short stroke through the middle of a region."""
    strokes = np.zeros(region.shape, np.uint8)
    row, column = np.rint(ndi.center_of_mass(region)).astype(int)
    strokes[row, column - 2 : column + 3] = value
    return strokes


def loop(region, gap):
    near = ndi.distance_transform_edt(~region) <= gap
    return dab(region) + 2 * (near & ~ndi.binary_erosion(near)).astype(np.uint8)


def each_of_two():
    parts, count = ndi.label(cut("two").tumour)
    assert count == 2
    return parts == 1, parts == 2


@pytest.mark.parametrize(
    ("case", "plane", "contrasts"),
    [
        ("one", "axial", ["flair"]),
        ("one", "coronal", ["flair"]),
        ("one", "sagittal", ["flair"]),
        ("one", "axial", ["flair", "t2", "t1ce", "t1"]),
        ("two", "axial", ["flair"]),
        ("midline", "axial", ["flair"]),
        ("at the skull", "axial", ["flair"]),
    ],
)
def test_tumours_are_outlined(case, plane, contrasts):
    shown = cut(case, plane)
    assert dice(outline(shown.head(*contrasts)), shown.tumour) > 0.8


@pytest.mark.parametrize("case", ["one", "midline"])
def test_tumour_is_outlined_on_t2_though_a_ventricle_may_join_it(case):
    shown = cut(case)
    assert dice(outline(shown.head("t2")), shown.tumour) > 0.75


@pytest.mark.parametrize(
    ("case", "plane"),
    [
        ("one", "axial"),
        ("one", "coronal"),
        ("one", "sagittal"),
        ("two", "axial"),
        ("midline", "axial"),
        ("at the skull", "axial"),
    ],
)
def test_enhancing_ring_is_outlined_with_its_centre(case, plane):
    shown = cut(case, plane)
    assert dice(outline(shown.head("t1ce")), np.isin(shown.parts, (1, 3))) > 0.8


def test_vessel_and_shading_on_t1ce_are_no_tumour():
    image = cut("none").images["t1ce"] * np.linspace(0.85, 1.15, cut().brain.shape[1])
    image[40:90, 45:47] *= 2
    assert not outline(Head({"t1ce": image.astype(np.float32)}, SPACING)).any()


def test_stroke_of_one_is_followed_in_a_picture_that_is_no_head():
    rows, columns = np.indices((120, 120))
    lesion = np.hypot(rows - 60, columns - 50) < 14
    image = np.random.default_rng(0).normal(100 + 40 * lesion, 10)
    with pytest.raises(bs.InputError, match="head"):
        bs.segment(image)
    result = bs.segment(image, strokes=dab(lesion))
    assert dice(result.labels > 0, lesion) > 0.85
    assert any("No head" in note for note in result.notes)


def test_dark_tumour_is_found_on_t1():
    assert dice(outline(cut().head("t1")), cut().tumour) > 0.6


@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
@pytest.mark.parametrize("contrast", ["flair", "t2", "t1ce", "t1"])
def test_healthy_slice_has_no_tumour(plane, contrast):
    assert not outline(cut("none", plane).head(contrast)).any()


def test_doubt_is_raised_only_near_the_threshold():
    healthy, lesion = cut("none").images["flair"], cut().tumour
    found = [find(with_flair(healthy * (1 + rise * lesion))) for rise in np.arange(0, 1, 0.025)]
    first = [each.labels.any() for each in found].index(True)
    assert not found[0].doubts
    assert found[first].confidence < found[-1].confidence
    assert found[first].doubts or found[first - 1].doubts
    assert not found[-1].doubts


def test_probability_agrees_with_the_outline():
    found = find(cut().head())
    chance = found.probabilities()[0]
    assert dice(chance > 0.5, found.labels) > 0.93
    assert 0 <= chance.min() < 0.05
    assert 0.95 < chance.max() <= 1


@pytest.mark.parametrize("contrast", ["flair", "t1ce"])
@given(st.integers(0, 3), st.booleans(), st.floats(1e-3, 1e3), st.floats(-1, 1), st.booleans())
def test_turns_flips_and_intensity_scale_change_nothing(
    contrast, turns, flip, gain, offset, painted
):
    def turned(array):
        return np.rot90(array.T if flip else array, turns)

    shown = cut()
    image, strokes = shown.images[contrast], loop(shown.tumour, 9) * painted
    moved = Head({contrast: gain * turned(image + offset * image.max())}, SPACING)
    expected = turned(outline(shown.head(contrast), strokes))
    assert dice(outline(moved, turned(strokes)), expected) > 0.98


@pytest.mark.parametrize("zoom", [0.7, 2, 5])
def test_picture_size_changes_little(zoom):
    image = cut().images["flair"]
    expected = bs.segment(bs.read(flair=image)).labels
    found = bs.segment(bs.read(flair=ndi.zoom(image, zoom, order=1))).labels
    back = ndi.zoom(found, np.divide(image.shape, found.shape), order=0)
    assert dice(back > 0, expected > 0) > 0.92


def test_every_method_draws_an_outline_of_its_own():
    shown = cut()
    fading = ndi.gaussian_filter(shown.tumour.astype(float), 2)
    head = with_flair(cut("none").images["flair"] * (1 + 0.7 * fading))
    outlines = [outline(head, method=method) for method in METHODS]
    assert min(dice(outline, shown.tumour) for outline in outlines) > 0.75
    assert len({outline.tobytes() for outline in outlines}) > 3


@pytest.mark.parametrize("contrast", ["flair", "t1ce"])
def test_mask_bounds_the_search(contrast):
    first, second = each_of_two()
    shown = cut("two")
    mask = shown.brain & ~ndi.binary_dilation(second, iterations=3)
    found = outline(shown.head(contrast), mask=mask)
    assert not found[~mask].any()
    assert dice(found, first if contrast == "flair" else first & np.isin(shown.parts, (1, 3))) > 0.8


@pytest.mark.parametrize("contrast", ["flair", "t1ce"])
@pytest.mark.parametrize("side", [1, 2, 7])
def test_tiny_mask_finds_nothing(side, contrast):
    mask = np.zeros_like(cut().brain)
    mask[60 : 60 + side, 40 : 40 + side] = True
    assert not outline(cut().head(contrast), mask=mask).any()


@pytest.mark.parametrize(("gap", "rise"), [(14, -0.15), (14, 0.12), (4, 0.12), (4, -0.3)])
def test_loop_outlines_a_faint_lesion(gap, rise):
    lesion = cut().tumour
    head = with_flair(cut("none").images["flair"] * (1 + rise * lesion))
    assert dice(outline(head, loop(lesion, gap)), lesion) > 0.8


def test_loop_round_one_tumour_leaves_the_other():
    first, second = each_of_two()
    head = cut("two").head()
    before, after = outline(head), outline(head, loop(first, 8))
    assert dice(after, first | second) > 0.8
    assert np.array_equal(after[second], before[second])


def test_stroke_of_one_adds_a_missed_lesion():
    shown = cut()
    rows, columns = np.indices(shown.brain.shape)
    missed = np.hypot(rows - 50, columns - 48) < 6
    head = with_flair(shown.images["flair"] * (1 - 0.25 * missed))
    before, after = outline(head), outline(head, dab(missed))
    assert not before[missed].any()
    assert after[before].all()
    assert dice(after & ~before, missed) > 0.7


@pytest.mark.parametrize("off_centre", [0, 4])
def test_stroke_of_two_removes_one_tumour_and_no_more(off_centre):
    first, second = each_of_two()
    head = cut("two").head()
    before, after = outline(head), outline(head, np.roll(dab(first, 2), off_centre, 0))
    assert not after[first].any()
    assert np.array_equal(after[second], before[second])


def test_stroke_that_agrees_changes_nothing():
    head = cut().head()
    before = outline(head)
    strokes = dab(before)
    strokes[2, 2:9] = 2
    assert np.array_equal(outline(head, strokes), before)


@given(st.integers(0, 2**16))
def test_painted_pixels_keep_their_value(seed):
    rng, shown = np.random.default_rng(seed), cut()
    strokes = np.zeros(shown.brain.shape, np.uint8)
    for value in (1, 2, 1, 2):
        row, column = rng.integers(strokes.shape)
        height, width = rng.choice([1, 3, 40], 2)
        strokes[row : row + height, column : column + width] = value
    found = outline(shown.head(), strokes)
    assert found[strokes == 1].all()
    assert not found[strokes == 2].any()


def test_rerun_with_strokes_reuses_the_search(monkeypatch):
    head = cut().head()
    find(head)
    monkeypatch.delattr(detection, "predict")
    assert not outline(head, dab(cut().tumour, 2)).any()
