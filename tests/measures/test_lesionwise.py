"""The surface Dice and BraTS's lesion-wise scores."""

from itertools import permutations

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from medpy.metric import binary as medpy
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.core.evaluate.lesionwise import RunComponents

MM = (1, 1, 1)


def scores(found, truth, spacing=MM, **options):
    return bs.evaluate(
        found.astype(np.uint8), truth.astype(np.uint8), spacing=spacing, **options
    ).iloc[0]


def plain_surface_dice(first, second, spacing, tolerance):
    edges = [mask & ~ndi.binary_erosion(mask) for mask in (first, second)]
    distances = [ndi.distance_transform_edt(~edge, spacing) for edge in edges[::-1]]
    return np.mean(
        [np.mean(d[edge] <= tolerance) for d, edge in zip(distances, edges, strict=True)]
    )


def plain_lesionwise(found, truth, spacing, tolerance):
    """Every lesion as a whole image, and every way to pair them."""
    sides = [ndi.label(mask, np.ones((3,) * mask.ndim)) for mask in (found, truth)]
    ours, theirs = ([pieces == n + 1 for n in range(count)] for pieces, count in sides)
    dice = {(a, b): medpy.dc(x, y) for a, x in enumerate(ours) for b, y in enumerate(theirs)}
    ways = permutations(range(max(len(ours), len(theirs))))
    best = max(ways, key=lambda way: sum(dice.get(pair, 0) for pair in enumerate(way)))
    matched = {
        b: (
            dice[a, b],
            medpy.hd95(ours[a], theirs[b], spacing),
            plain_surface_dice(ours[a], theirs[b], spacing, tolerance),
        )
        for a, b in enumerate(best)
        if dice.get((a, b))
    }
    large = [b for b, lesion in enumerate(theirs) if lesion.sum() * np.prod(spacing) >= 20]
    rows = [matched.get(b, (0, 373, 0)) for b in large] + [(0, 373, 0)] * (len(ours) - len(matched))
    counts = len(matched), len(ours) - len(matched), len(theirs) - len(matched)
    return np.mean(rows, axis=0), np.mean(list(matched.values()), axis=0), counts


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    spacing=st.sampled_from([MM, (0.9, 1.3, 3.0), (2.0, 0.5, 0.5), (1.0, 2.0)]),
    tolerance=st.sampled_from([None, 0, 1.45, 6.1]),
    order=st.sampled_from("CF"),
)
def test_scores_equal_those_of_plain_code(seed, spacing, tolerance, order):
    rng, shape = np.random.default_rng(seed), (34, 30, 28)[: len(spacing)]
    places = np.indices(shape).T
    centres, radii = rng.uniform(0, shape, (5, len(shape))), [11, *rng.uniform(0.8, 5, 4)]

    def balls(numbers):
        near = [
            np.linalg.norm(places - centres[n] - rng.normal(0, 1.5, len(shape)), axis=-1)
            for n in numbers
        ]
        drawn = np.any([each < radii[n] for n, each in zip(numbers, near, strict=True)], axis=0)
        return np.array(drawn.T, order=order)

    found, truth = balls([0, 1, 2, 3]), balls([0, 1, 2, 4])
    row = scores(found, truth, spacing, tolerance=tolerance)
    region, lesion = (min(spacing) / 2, min(spacing)) if tolerance is None else (tolerance,) * 2
    lesionwise, matched, counts = plain_lesionwise(found, truth, spacing, lesion)
    for start, expected in (("lesionwise", lesionwise), ("matched", matched)):
        names = [f"{start}_{name}" for name in ("dice", "hd95_mm", "surface_dice")]
        assert row[names].tolist() == pytest.approx(expected)
    assert tuple(row[["lesionwise_tp", "lesionwise_fp", "lesionwise_fn"]]) == counts
    assert row["surface_dice"] == pytest.approx(plain_surface_dice(found, truth, spacing, region))


@settings(max_examples=30)
@given(
    shape=st.lists(st.integers(1, 14), min_size=2, max_size=3),
    share=st.sampled_from([0, 0.05, 0.15, 0.4, 1]),
)
def test_pieces_from_runs_are_scipys(shape, share):
    mask = np.pad(np.random.default_rng(sum(shape)).random(shape) < share, 1)
    expected, pieces = (
        ndi.label(mask, np.ones((3,) * mask.ndim))[0][mask] - 1,
        RunComponents.of(mask),
    )
    assert pieces.at(np.flatnonzero(mask)).tolist() == expected.tolist()
    assert pieces.sizes.tolist() == np.bincount(expected).tolist()


def cubes(*sides):
    mask = np.zeros((50, 12, 12), bool)
    for number, side in enumerate(sides):
        mask[12 * number : 12 * number + side, :side, :side] = True
    return mask


def test_a_small_lesion_weighs_as_much_as_a_large_one():
    row = scores(cubes(10, 0, 1), cubes(10, 3))
    assert row["dice"] > 0.98
    assert row[["lesionwise_dice", "lesionwise_hd95_mm"]].tolist() == pytest.approx(
        [1 / 3, 746 / 3]
    )
    assert row[["matched_dice", "matched_hd95_mm"]].tolist() == [1, 0]


@pytest.mark.parametrize(("depth", "dice"), [(2.4, 1), (2.5, 0.5)])
def test_true_lesions_count_from_20_cubic_mm(depth, dice):
    assert scores(cubes(10), cubes(10, 2), (1, 1, depth))["lesionwise_dice"] == dice


def test_pairs_are_chosen_for_the_best_total_and_not_greedily():
    found, truth = np.zeros((2, 40, 3, 3), bool)
    truth[0:20], truth[21:30] = True, True
    found[0:7], found[8:30] = True, True
    row = scores(found, truth)
    assert row["lesionwise_tp"] == 2
    assert row["lesionwise_dice"] == pytest.approx((14 / 27 + 18 / 31) / 2)


@pytest.mark.parametrize(
    ("found", "truth", "expected"),
    [
        (0, 0, [1, np.nan, np.nan, np.nan]),
        (0, 5, [0, 0, 373, 0]),
        (5, 0, [0, np.nan, np.nan, 0]),
    ],
)
def test_empty_sides(found, truth, expected):
    row = scores(cubes(found), cubes(truth))
    names = ["surface_dice", "lesionwise_dice", "lesionwise_hd95_mm", "matched_dice"]
    assert row[names].tolist() == pytest.approx(expected, nan_ok=True)


def test_each_part_of_a_tumour_has_its_own_lesions_and_tissues_have_none():
    truth = 2 * cubes(10).astype(np.uint8)
    truth[1:4, 1:4, 1:4] = truth[6:9, 6:9, 6:9] = 3
    found = np.where(np.arange(12) > 4, truth.clip(max=2), truth)
    table = bs.evaluate(found, truth, kind="tumour")
    assert table["lesionwise_dice"].tolist() == [1, 1, 0.5, 0.5]
    assert "lesionwise_hd95_px" in table
    tissues = bs.evaluate(found, truth, kind="tissue")
    assert "surface_dice" in tissues
    assert "lesionwise_dice" not in tissues
    atlas = cubes(10) * np.arange(12).clip(max=5)
    assert "lesionwise_dice" not in bs.evaluate(atlas, atlas)
    assert "lesionwise_dice" in bs.evaluate(atlas.clip(max=4), atlas.clip(max=4))


def test_the_command_takes_a_tolerance_on_an_oblique_grid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    affine = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.3, 0.2, 0.1))
    for name, shift in (("a", 1), ("b", 2)):
        labels = np.roll(cubes(8), shift, axis=0).astype(np.uint8)
        nib.save(nib.Nifti1Image(labels, affine), f"{name}.nii")
    done = CliRunner().invoke(brainseg, "evaluate a.nii b.nii --tolerance 1 -o t.csv")
    assert "Lesion-wise Dice" in done.output
    assert pd.read_csv("t.csv")["surface_dice"][0] == 1
    assert bs.evaluate("a.nii", "b.nii")["surface_dice"][0] < 0.7
    refused = CliRunner().invoke(brainseg, "evaluate a.nii b.nii --tolerance -1")
    assert "tolerance must be a number at least 0" in refused.output
