"""RANO's rules, on drawn tumours whose true response is known."""

import re

import numpy as np
import pytest
from phantoms import ball

import napari_brainseg as bs
from napari_brainseg.api.change import Change
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesions import describe_lesions
from napari_brainseg.measures.visit_labels import FollowedVisit, VisitLabels

SHAPE = (96, 56, 48)
GRID = Grid(SHAPE, np.eye(4), sized=True, oriented=True)
A, B, C = (26, 28, 24), (68, 28, 24), (88, 8, 8)
NECROSIS, OEDEMA, ENHANCING = 1, 2, 3
STILL = Pair(
    np.array([np.eye(4)] * 2),
    np.zeros((3, *SHAPE), np.float32),
    np.zeros(SHAPE, bool),
    np.zeros((2, *SHAPE), bool),
)


def drawn(*balls, oedema=False, names=TUMOUR_PARTS):
    """Balls of (centre, width in mm[, value]), each over those before it."""
    labels = np.zeros(SHAPE, np.uint8)
    labels[4:84, 10:46, 12:36] = OEDEMA * oedema
    for centre, width, *value in balls:
        labels[ball(SHAPE, np.add(centre, 0.3), width / 2)] = value[0] if value else ENHANCING
    return bs.Result(labels, GRID, "tumour", names)


def ring(*nodules, width=36, wall=2, inside=NECROSIS):
    return drawn((A, width), (A, width - 2 * wall, inside), *nodules)


def patient(*results, given=True, doubted=(), resected=(), scans=None, **options):
    """Visits in one position, which need no registration."""
    scan = Scan(dict.fromkeys(("flair", "t1ce"), np.zeros(SHAPE, np.float32)), GRID)
    visits = [
        FollowedVisit(
            scans[at] if scans else scan,
            VisitLabels.of(result, "tumour", {}, given=given),
            2,
            np.eye(4),
            at,
            None,
            None,
            doubted=at in doubted,
            resected=at in resected,
        )
        for at, result in enumerate(results)
    ]
    pairs = [STILL] * (len(visits) - 1)
    return Change(results[-1].labels, "tumour", (), visits, [], pairs).reassess(**options)


def responses(*results, **options):
    return patient(*results, **options).response["imaging_response"].tolist()[1:]


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("criteria", ["rano", "rano-volume", "rano-bm"])
def test_each_category_from_baseline_and_nadir(criteria, given):
    visits = [drawn((A, width), oedema=True) for width in (30, 28, 15, 21, 0)]
    # The 21 mm are far below the baseline, but have grown from the nadir.
    assert responses(*visits, criteria=criteria, given=given) == ["SD", "PR", "PD", "CR"]


def test_the_figures_and_the_reason():
    change = patient(drawn((A, 30)), drawn((A, 16)), drawn((A, 24)))
    last = change.response.iloc[-1]
    assert change.response["target_sum"].tolist() == pytest.approx([900, 256, 576], rel=0.08)
    assert last["baseline_percent"] == pytest.approx(-36, abs=last["error_percent"])
    assert last["nadir_percent"] == pytest.approx(125, abs=12)
    assert last["error_percent"] < 5
    assert f"{last['nadir_percent']:.0f}% above the nadir" in last["reason"]
    assert "steroids, clinical status and confirmation" in last["caveat"]


@pytest.mark.parametrize(("width", "response"), [(14, "PD"), (7, "SD"), (9.6, "")])
def test_a_new_nodule_within_old_oedema(width, response):
    after = drawn((A, 24), (B, width), oedema=True)
    change = patient(drawn((A, 24), oedema=True), after, after)
    assert change.response["imaging_response"].tolist() == ["", response, response]
    assert "new" in change.response["reason"][1]
    assert change.nodules.query("visit == 2")["status"].tolist() == ["target", "new"]
    assert len(bs.describe(after)) == 1
    nodules = bs.describe(after, nodules=True)
    assert nodules["long_mm"].tolist() == pytest.approx([24, width], abs=1)
    assert nodules["lesion"].tolist() == [1, 1]


@pytest.mark.parametrize("inside", [NECROSIS, 0])
@pytest.mark.parametrize("wall", [2, 5])
def test_a_rim_is_not_measurable_but_its_nodule_is(wall, inside):
    bare = ring(wall=wall, inside=inside)
    (row,) = bs.describe(bare).to_dict("records")
    assert not row["measurable"]
    assert row["perpendicular_mm"] == pytest.approx(wall, abs=2)
    nodular = ring(((40, 28, 24), 15), wall=wall, inside=inside)
    (row,) = bs.describe(nodular, nodules=True).query("measurable").to_dict("records")
    assert [row["long_mm"], row["perpendicular_mm"]] == pytest.approx([15, 15], abs=2 + wall / 2)
    assert responses(bare, bare, nodular) == ["SD", "PD"]


@pytest.mark.parametrize("spacing", [(2.5, 2.5, 2.5), (1, 1, 5)])
def test_a_rim_and_its_nodule_in_coarse_voxels(spacing):
    outer, inner, nodule = (
        ball((60, 60, 24), at, radius, spacing)
        for at, radius in [((28, 28, 27), 20), ((28, 28, 27), 17), ((42, 28, 27), 7)]
    )
    for mask, count in (outer & ~inner, 0), (outer & ~inner | nodule, 1):
        assert bs.describe(mask, spacing=spacing, nodules=True)["measurable"].sum() == count


def test_a_rim_is_found_within_an_outline_that_has_no_parts():
    rng, bare, nodular = np.random.default_rng(0), ring(), ring(((40, 28, 24), 15))
    filled = bs.Result(np.uint8(nodular.labels + bare.labels > 0), GRID, "tumour", {1: "tumour"})
    scans = [
        Scan({"t1ce": np.float32(rng.normal(np.take([100, 60, 90, 200], x.labels), 8))}, GRID)
        for x in (bare, nodular)
    ]
    change = patient(drawn((A, 36, 1), names=filled.names), filled, scans=scans)
    assert change.response["imaging_response"][1] == "PD"
    (row,) = change.nodules.query("measurable").to_dict("records")
    assert (row["visit"], row["long_mm"]) == (2, pytest.approx(15, abs=3))
    labelling = Labelling.of(filled, None)
    for scan, measurable in zip(scans, (False, True), strict=True):
        (row,) = describe_lesions(labelling, None, {}, None, contrasts=scan.images).rows
        assert (row["measurable"], row["core_long_mm"] > 35) == (measurable, True)


def test_a_target_that_gains_a_thin_tail_is_stable():
    tailed = drawn((A, 30))
    tailed.labels[38:80, 20:36, 23:26] = ENHANCING
    change = patient(drawn((A, 30)), tailed)
    assert change.nodules["rim"].tolist() == [False, False, True]
    assert change.response["imaging_response"][1] == "SD"


def test_a_cavitys_open_wall_is_not_measurable():
    labels = ring(wall=3, inside=0).labels
    labels[..., 18:] = 0
    assert not bs.describe(labels, spacing=(1, 1, 1))["measurable"][0]


def test_nodules_on_one_rim_are_separate_lesions():
    first, second = ((40, 28, 24), 20), ((12, 28, 24), 14)
    assert responses(ring(first), ring(first, second)) == ["PD"]
    assert responses(ring(first), ring()) == ["PR"]


def test_a_rim_that_grows_or_a_tumour_that_hollows_is_left_to_a_reader():
    for visits in [(ring(width=22), ring(width=40)), (drawn((A, 36)), ring(wall=4))]:
        row = patient(*visits).response.iloc[1]
        assert row["imaging_response"] == ""
        assert re.search("unequivocal progression|disagree with its volume", row["reason"])


def test_a_nodule_that_only_spreads_along_its_rim_has_not_responded():
    thin, thick = ring(((38, 28, 24), 22)), ring(((40, 28, 24), 13), wall=3.2)
    assert np.sum(thick.labels == ENHANCING) == pytest.approx(np.sum(thin.labels == ENHANCING), 0.1)
    for visits in (thin, thick), (thick, thin):
        row = patient(*visits).response.iloc[1]
        assert (row["imaging_response"], "disagree" in row["reason"]) == ("", True)


def test_an_irregular_automatic_outline_is_stable_only_if_its_volume_rules_out_progression():
    before, smaller = ring(((38, 28, 24), 24), wall=2.4), ((39, 28, 24), 21)
    thick = ring(smaller, wall=6)
    assert 1.2 < np.sum(thick.labels == ENHANCING) / np.sum(before.labels == ENHANCING) < 1.4
    assert responses(before, thick) == ["SD"]
    assert responses(before, ring(smaller, wall=3), given=False) == ["SD"]
    row = patient(before, thick, given=False).response.iloc[1]
    assert (row["imaging_response"], "does not rule out" in row["reason"]) == ("", True)


def test_targets_that_move_in_opposite_ways_are_summed_and_kept():
    visits = drawn((A, 30), (B, 20)), drawn((A, 20), (B, 30))
    assert responses(*visits) == ["SD"]
    assert responses(*visits, targets=[2]) == ["PD"]
    change = patient(*visits, targets=[1])
    # The target is now the smaller one, and the other has clearly progressed.
    assert change.response["targets"].tolist() == ["1", "2"]
    assert change.response["baseline_percent"][1] == pytest.approx(-56, abs=4)
    assert "grown from a non-target lesion" in change.response["reason"][1]


def test_the_three_largest_are_targets_or_five_metastases():
    many = drawn(*(((10 + 19 * at, 28, 24), 16 - at) for at in range(5)))
    assert patient(many, many).response["targets"][1] == "1+2+3"
    row = patient(many, many, criteria="rano-bm").response.iloc[1]
    assert row["target_sum"] == pytest.approx(16 + 15 + 14 + 13 + 12, abs=5)  # a voxel each


def test_a_metastasis_is_measured_across_its_necrosis_and_any_clear_new_one_counts():
    assert responses(ring(width=24), ring(width=32), criteria="rano-bm") == ["PD"]
    assert responses(drawn((A, 20)), drawn((A, 20), (B, 7)), criteria="rano-bm") == ["PD"]


def test_a_glioma_that_does_not_enhance_is_measured_on_flair():
    visits = [drawn((A, width, OEDEMA)) for width in (40, 38, 31, 24, 32)]
    assert responses(*visits) == ["SD", "MR", "PR", "PD"]
    assert responses(visits[0], drawn((A, 40, OEDEMA), (A, 14))) == ["PD"]
    assert responses(drawn((A, 40)), drawn((A, 31))) == ["SD"]  # Enhancing tumour has no MR.
    row = bs.describe(visits[0], nodules=True).iloc[0]
    assert (row["region"], row["measurable"], round(row["long_mm"], -1)) == ("whole", True, 40)


def test_the_best_plane_is_kept():
    def spindle(*widths):
        inside = ball(SHAPE, np.divide(A, widths), 0.5, tuple(np.divide(1, widths)))
        return bs.Result(ENHANCING * inside.astype(np.uint8), GRID, "tumour", TUMOUR_PARTS)

    tall = spindle(12, 18, 40)
    assert bs.describe(tall)["long_mm"][0] == pytest.approx(18, abs=1.1)
    assert bs.describe(tall, plane="best")["long_mm"][0] == pytest.approx(40, abs=1.1)
    change = patient(tall, spindle(24, 18, 40), plane="best")
    assert change.nodules["plane"].tolist() == ["sagittal"] * 2


def test_a_later_baseline():
    visits = [drawn((A, width)) for width in (36, 16, 16)]
    assert responses(*visits) == ["PR", "PR"]
    assert responses(*visits, baseline=1) == ["", "SD"]
    # What a surgeon removed is no response.
    assert responses(*visits, resected=[1]) == ["", "SD"]
    assert responses(*visits, resected=[2]) == ["PR", ""]


def test_no_response_near_a_threshold_or_where_an_outline_is_doubted():
    row = patient(drawn((A, 24)), drawn((A, 24 * 1.25**0.5))).response.iloc[1]
    assert row["imaging_response"] == ""
    assert "within its error of the threshold of +25%" in row["reason"]
    # What the doubted visit missed is neither the nadir, nor new at the next.
    visits = drawn((A, 24)), drawn(), drawn((A, 24))
    assert responses(*visits, doubted=[1]) == ["", "SD"]
    assert responses(*visits, doubted=[0]) == ["", ""]
    assert responses(*visits) == ["CR", "PD"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"criteria": "recist"}, "rano-bm"),
        ({"plane": "coronal"}, "axial, best"),
        ({"baseline": 2}, "not one of the visits"),
        ({"baseline": "june"}, "not one of the visits"),
        ({"targets": "1,2"}, "not nodules' numbers"),
        ({"targets": [1, 2, 3, 4]}, "allow 3"),
        ({"targets": [2]}, "2 is not. Choose from 1"),
    ],
)
def test_bad_choices_are_named(options, words):
    visit = drawn((A, 20), (B, 6))
    with pytest.raises(bs.InputError, match=words):
        patient(visit, visit, **options)
