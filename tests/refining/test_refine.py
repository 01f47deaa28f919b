"""Strokes on generated heads, whose truth is known."""

from functools import cache

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import ball, dice
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

HEAD = cache(
    lambda: generate_head(tumours=(Tumour(), Tumour(centre=(-35, 25, 10), radius=11, oedema=6)))
)


@cache
def scan():
    return bs.read(**HEAD().images, spacing=HEAD().spacing)


@cache
def tumours():
    """The large one and the small one."""
    pieces, _ = ndi.label(HEAD().tumour)
    order = np.argsort(-np.bincount(pieces.ravel())[1:]) + 1
    return pieces == order[0], pieces == order[1]


def stroke_in(region, value, half=3):
    """A line along the second axis through the thickest place of a region."""
    i, j, k = ndi.maximum_position(ndi.distance_transform_edt(region))
    strokes = np.zeros(region.shape, np.uint8)
    strokes[i, j - half : j + half + 1, k] = value
    return strokes * region


@cache
def cap():
    """The front third of the large tumour."""
    front = np.indices(tumours()[0].shape)[1]
    return tumours()[0] & (front > np.quantile(front[tumours()[0]], 0.7))


def test_a_stroke_brings_back_a_missing_cap_and_changes_nothing_else():
    labels = HEAD().tumour * ~cap()
    after = bs.refine(labels, scan(), stroke_in(cap(), 1)).labels
    assert dice((after > 0) & (labels == 0), cap()) > 0.8
    np.testing.assert_array_equal(after[labels > 0], labels[labels > 0])
    far = ndi.distance_transform_edt(~cap(), HEAD().spacing) > 15
    np.testing.assert_array_equal(after[far], labels[far])


def test_a_stroke_removes_a_leak_and_leaves_the_tumour():
    edge = np.argwhere(cap())[np.argwhere(cap())[:, 1].argmax()]
    leak = ball(cap().shape, edge + np.array([0, 3, 0]), 6) & HEAD().brain & (HEAD().tumour == 0)
    after = bs.refine(HEAD().tumour + 2 * leak, scan(), stroke_in(leak, 2)).labels
    assert (after[leak] == 0).mean() > 0.8
    assert dice(after, HEAD().tumour) > 0.97


@pytest.mark.parametrize("depth", [1, 2])
def test_a_trim_inside_the_edge_stays_a_trim(depth):
    large = tumours()[0]
    i, _, k = np.rint(ndi.center_of_mass(large)).astype(int)
    strokes = np.zeros(large.shape, np.uint8)
    strokes[i - 5 : i + 5, np.flatnonzero(large[i, :, k])[-1] - depth, k] = 2
    after = bs.refine(HEAD().tumour, scan(), strokes).labels
    assert not after[strokes > 0].any()
    assert (after[large] > 0).mean() > 0.93


def test_crossing_out_an_island_leaves_every_voxel_of_the_other_tumour():
    small = tumours()[1]
    after = bs.refine(HEAD().tumour, scan(), stroke_in(small, 2)).labels
    np.testing.assert_array_equal(after, HEAD().tumour * ~small)


def test_from_nothing_one_tumour_is_outlined_with_its_parts():
    large, truth = tumours()[0], HEAD().tumour
    result = bs.refine(np.zeros_like(truth), scan(), stroke_in(large, 1))
    assert dice(result.labels, large) > 0.9
    assert dice(result.labels == 3, large & (truth == 3)) > 0.8
    assert result.names[3] == "enhancing"


@pytest.mark.parametrize(
    "numbers", [(0, 1, 2, 4), (0, 2, 1, 3), (0, 255, 255, 255), (0, 7, 9, 300)]
)
def test_what_is_added_keeps_the_labels_own_numbering(numbers):
    truth = np.array(numbers)[HEAD().tumour]
    after = bs.refine(truth * ~cap(), scan(), stroke_in(cap(), 1)).labels
    added = cap() & (after > 0)
    assert (after[added] == truth[added]).mean() > 0.85


def test_of_two_labels_that_look_alike_what_is_added_takes_the_nearer():
    across = np.indices(cap().shape)[0]
    truth = np.where(across < np.median(across[cap()]), 7, 9) * tumours()[0]
    after = bs.refine(truth * ~cap(), scan(), stroke_in(cap(), 1)).labels
    added = cap() & (after > 0)
    assert added.sum() > cap().sum() / 2
    assert (after[added] == truth[added]).mean() > 0.85


def test_a_named_stroke_moves_the_border_between_parts_and_not_the_outline():
    truth = HEAD().tumour
    core = (truth == 1) & tumours()[0]
    after = bs.refine(np.where(truth == 1, 3, truth), scan(), stroke_in(core, 11)).labels
    assert dice(after == 1, core) > 0.8
    np.testing.assert_array_equal(after > 0, truth > 0)


def test_a_new_label_that_does_not_fit_the_type_is_kept_whole():
    labels = HEAD().tumour.astype(np.uint8) * ~tumours()[1]
    after = bs.refine(labels, scan(), stroke_in(tumours()[1], 1).astype(int) * 310).labels
    assert dice(after == 300, tumours()[1]) > 0.85


def test_earlier_strokes_and_kept_voxels_survive_a_contrary_stroke():
    hole = np.roll(stroke_in(cap(), 2), 2, axis=0) * cap()
    first = bs.refine(HEAD().tumour * ~cap(), scan(), hole)
    kept = np.roll(hole, -4, axis=0) > 0
    second = bs.refine(first, scan(), stroke_in(cap(), 1), keep=kept)
    assert (second.labels[cap()] > 0).any()
    assert not second.labels[(hole > 0) | kept].any()
    np.testing.assert_array_equal(second.by_hand, (hole + stroke_in(cap(), 1) > 0) | kept)
    assert bs.refine(second, scan(), hole // 2).labels[hole > 0].all()


def test_a_lesion_with_hand_work_in_it_is_not_crossed_out():
    small = tumours()[1]
    drawn = np.roll(stroke_in(small, 1), 5, axis=0) * small
    after = bs.refine(HEAD().tumour, scan(), stroke_in(small, 2), keep=drawn).labels
    assert after[ndi.binary_dilation(drawn) & small].all()


def test_a_stroke_that_agrees_changes_nothing():
    strokes = stroke_in(tumours()[0], 1) + stroke_in(HEAD().brain & (HEAD().tumour == 0), 2)
    np.testing.assert_array_equal(bs.refine(HEAD().tumour, scan(), strokes).labels, HEAD().tumour)


def test_a_loop_holds_the_lesion_in_its_slice():
    strokes = stroke_in(tumours()[0], 1)
    i, j, k = np.argwhere(strokes).mean(axis=0).astype(int)
    fenced = np.zeros(strokes.shape[:2], bool)
    fenced[i - 7 : i + 8, j - 7 : j + 8] = True
    strokes[fenced & ~ndi.binary_erosion(fenced), k] = 2
    after = bs.refine(np.zeros_like(strokes), scan(), strokes).labels
    assert after[..., k][ndi.binary_erosion(fenced) & tumours()[0][..., k]].all()
    assert not after[..., k][~fenced].any()


@pytest.mark.parametrize("value", [1, 2, 13])
def test_segment_with_strokes_is_segment_and_then_refine(value):
    strokes = np.roll(stroke_in(cap(), value), 4, axis=1)
    found, together = bs.segment(scan()), bs.segment(scan(), strokes=strokes).labels
    assert (together != found.labels).any()
    for labels in (found, found.labels):
        np.testing.assert_array_equal(bs.refine(labels, scan(), strokes).labels, together)


@cache
def added_to_flair():
    flair = bs.read(flair=HEAD().images["flair"], spacing=HEAD().spacing)
    return bs.refine((HEAD().tumour > 0) & ~cap(), flair, stroke_in(cap(), 1)).labels


@settings(max_examples=3)
@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.floats(0.01, 900))
@pytest.mark.slow
def test_storage_order_and_intensity_scale_change_nothing(order, signs, scale):
    def stored(array):
        image = nib.Nifti1Image(array, np.diag([*HEAD().spacing, 1]))
        return image.as_reoriented(np.column_stack([order, signs]))

    labels = ((HEAD().tumour > 0) & ~cap()).astype(np.uint8)
    flair = bs.read(flair=stored(HEAD().images["flair"] * np.float32(scale)))
    after = bs.refine(stored(labels), flair, stored(stroke_in(cap(), 1))).labels
    before, expected = (np.asarray(stored(x).dataobj) for x in (labels, added_to_flair()))
    assert dice(after - before, expected - before) > 0.95


@pytest.mark.parametrize("shape", [(64, 64), (40, 40, 40)])
@pytest.mark.parametrize("kind", ["clusters", "tumour"])
def test_an_image_that_is_no_head_can_be_outlined(shape, kind):
    thing = ball(shape, (20,) * len(shape), 9)
    image = np.random.default_rng(0).normal(100 + 60 * thing, 4)
    strokes = np.zeros(shape, np.uint8)
    strokes[(slice(17, 24), *(20,) * (len(shape) - 1))] = 1
    spacing = (2,) * len(shape)
    assert (
        dice(bs.refine(0 * strokes, image, strokes, kind=kind, spacing=spacing).labels, thing) > 0.8
    )


def test_tissues_are_corrected_by_naming_one():
    tissue = bs.segment(scan(), "tissue")
    fluid = ndi.binary_opening(tissue.labels == 1, iterations=2)
    strokes = stroke_in(fluid, 11)
    lost = ndi.binary_propagation(strokes > 0, mask=fluid) & ndi.binary_dilation(strokes, None, 6)
    after = bs.refine(np.where(lost, 3, tissue.labels), scan(), strokes, kind="tissue").labels
    assert (after[lost] == 1).mean() > 0.7
    assert (after != tissue.labels).sum() < lost.sum() / 2


def test_the_inputs_are_left_as_they_are_and_no_strokes_change_nothing():
    labels, strokes = HEAD().tumour * ~cap(), stroke_in(cap(), 1)
    labels.flags.writeable = strokes.flags.writeable = False
    assert (bs.refine(labels, scan(), strokes).labels != labels).any()
    np.testing.assert_array_equal(bs.refine(labels, scan(), 0 * strokes).labels, labels)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"strokes": lambda x: x * 5}, r"values \[5\]"),
        ({"strokes": lambda x: x[1:]}, "another grid"),
        ({"labels": lambda x: x[1:]}, "another grid"),
        ({"labels": lambda x: np.arange(x.size).reshape(x.shape)}, "suggests a scan"),
    ],
)
def test_bad_input_is_named(change, said):
    given = {"labels": HEAD().tumour, "strokes": stroke_in(cap(), 1)}
    given |= {name: spoil(given[name]) for name, spoil in change.items()}
    with pytest.raises(bs.InputError, match=said):
        bs.refine(scan=scan(), **given)


def test_a_recipe_repeats_the_steps_before_the_strokes():
    found = bs.segment(scan())
    refined = bs.refine(found, scan(), stroke_in(cap(), 2))
    assert [step["step"] for step in refined.history] == ["segment", "refine"]
    assert bs.Recipe.from_history(refined.history) == bs.Recipe.from_history(found.history)


def test_the_command_gives_the_same_labels_and_never_replaces_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = ((HEAD().tumour > 0) & ~cap()).astype(np.uint8)
    files = {"flair": HEAD().images["flair"], "labels": labels, "strokes": stroke_in(cap(), 1)}
    for name, array in files.items():
        nib.save(nib.Nifti1Image(array, np.diag([*HEAD().spacing, 1])), f"{name}.nii")
    line = "refine flair.nii --labels labels.nii --strokes strokes.nii --overwrite -o "
    assert CliRunner().invoke(brainseg, line + "new.nii").exit_code == 0
    expected = bs.refine("labels.nii", "flair.nii", "strokes.nii").labels
    np.testing.assert_array_equal(nib.load("new.nii").dataobj, expected)
    assert dice(expected, HEAD().tumour) > 0.95
    refused = CliRunner().invoke(brainseg, line + "labels.nii")
    assert (refused.exit_code, "never replaced" in refused.output) == (2, True)
