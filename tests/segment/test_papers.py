from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import ball, dice, phantom

import napari_brainseg as bs
from napari_brainseg import regions
from napari_brainseg.core.papers.hkmfsrt import patches
from napari_brainseg.core.papers.regions.objects import fill_bays

STAGES = {
    "amsom-texture": ["denoised", "texture", "clusters", "candidates"],
    "cluster-contour": ["median", "clusters", "upper half", "seed", "grown", "level set"],
    "hkmfsrt": ["clusters", "mean", "votes", "candidates"],
    "gradient-growing": ["snn", "toboggan", "clusters", "candidates", "seed", "gradient"],
}
every_paper = pytest.mark.parametrize("pipeline", STAGES)


@pytest.fixture(autouse=True)
def no_input_checks(monkeypatch):
    """They match the template to a ball, which takes far longer than the pipelines do."""
    monkeypatch.setattr("napari_brainseg.api.input_checks._check", lambda *_: (None, []))


def run(pipeline, case, contrast="flair", **options):
    scan = bs.read(**{contrast: case.image}, spacing=case.spacing)
    return bs.segment(scan, pipeline, mask=case.mask, **options)


@pytest.mark.parametrize("spacing", [(1, 1), (0.25, 0.4), (2, 2, 2), (4, 1.5, 1.5)])
def test_the_phantom_is_found_and_its_healthy_twin_is_clear(spacing):
    case = phantom(spacing=spacing, radius=10 if len(spacing) == 2 else 14)
    twin = phantom(spacing=spacing, radius=0)
    ill, well = (bs.read(flair=each.image, spacing=spacing) for each in (case, twin))
    for pipeline in STAGES:
        assert dice(bs.segment(ill, pipeline, mask=case.mask).labels, case.tumour) > 0.9, pipeline
        healthy = bs.segment(well, pipeline, mask=twin.mask)
        assert not healthy.labels.any(), pipeline
        assert "No tumour was found." in healthy.notes
        assert not healthy.details["found"]


@every_paper
def test_stages_and_area(pipeline):
    result = run(pipeline, phantom())
    assert list(result.stages) == ["skull removed", *STAGES[pipeline], "boundary"]
    np.testing.assert_array_equal(result.stages["clusters"] > 0, phantom().mask)
    np.testing.assert_array_equal(result.stages["boundary"], regions.boundary(result.labels))
    assert result.details["percent_of_image"] == pytest.approx(1.935, rel=0.15)


@cache
def upright(pipeline):
    return run(pipeline, phantom()).labels


@every_paper
@settings(max_examples=4)
@given(turns=st.integers(1, 3), gain=st.sampled_from([1e-3, 4000]))
def test_turning_and_gain_hardly_matter(pipeline, turns, gain):
    case = phantom()
    turned = case._replace(
        image=np.rot90(case.image, turns) * gain, mask=np.rot90(case.mask, turns)
    )
    assert dice(run(pipeline, turned).labels, np.rot90(upright(pipeline), turns)) > 0.97


@every_paper
def test_a_tumour_that_is_dark_on_t1_is_found_and_csf_is_not(pipeline):
    case = phantom(noise=0.015)
    case.image[case.tumour] -= 0.65
    result = run(pipeline, case, "t1")
    assert dice(result.labels, case.tumour) > 0.85
    assert any("suits FLAIR" in doubt for doubt in result.doubts)


@every_paper
def test_a_dab_adds_a_missed_lesion_and_removes_a_false_one(pipeline):
    case, missed = phantom(), ball((128, 128), (90, 50), 5)
    case.image[missed] += 0.25
    strokes = np.zeros((128, 128), np.uint8)
    strokes[90, 49:52], strokes[50, 84:87] = 1, 2
    assert dice(run(pipeline, case, strokes=strokes).labels, missed) > 0.85


def test_a_dab_on_the_rim_does_not_remove_the_tumour():
    case, strokes = phantom(), np.zeros((128, 128), np.uint8)
    strokes[50, 93:99] = 2
    assert dice(run("cluster-contour", case, strokes=strokes).labels, case.tumour) > 0.9


@every_paper
def test_a_mask_over_nothing_is_refused(pipeline):
    case = phantom()
    with pytest.raises(bs.InputError, match="constant inside the brain mask"):
        run(pipeline, case._replace(mask=~case.mask))


@every_paper
@pytest.mark.parametrize("box", [np.s_[30:34, 60:64], np.s_[64:65, 20:100]])
def test_a_tiny_or_flat_mask_holds_no_tumour(pipeline, box):
    case, mask = phantom(), np.zeros((128, 128), bool)
    mask[box] = True
    assert not run(pipeline, case._replace(mask=mask)).labels.any()


@pytest.mark.parametrize(
    ("pipeline", "options", "stage"),
    [
        ("cluster-contour", {"method": "fcm", "denoise": "mean"}, "mean"),
        ("cluster-contour", {"method": "kmeans", "box": True}, "box"),
        ("gradient-growing", {"flatten": "perona-malik", "n_clusters": 4}, "perona-malik"),
        ("hkmfsrt", {"patch": 64, "votes": 4}, "votes"),
    ],
)
def test_the_papers_alternatives_work(pipeline, options, stage):
    result = run(pipeline, phantom(), **options)
    assert dice(result.labels, phantom().tumour) > 0.9
    assert result.stages[stage][50, 85]


@every_paper
@pytest.mark.parametrize("gate", [{"least_evidence": 100}, {"least_diameter": 25}])
def test_either_gate_can_refuse_the_tumour(pipeline, gate):
    assert not run(pipeline, phantom(), **gate).labels.any()


def test_without_texture_kumar_is_amsom_fkm_on_the_denoised_image():
    case = phantom()
    plain, textured = (run("amsom-texture", case, texture_weight=weight) for weight in (0, 0.1))
    alone = bs.cluster(plain.stages["denoised"], "amsom-fkm", 3, mask=case.mask)
    assert np.mean(plain.stages["clusters"] == alone.labels) > 0.999
    assert (plain.stages["clusters"] != textured.stages["clusters"]).any()
    features = textured.details["texture"]
    assert len(features["tumour"]) == 22
    assert features["tumour"]["mean"] > 2 * features["brain"]["mean"]


def test_simaiya_finds_a_small_tumour():
    case = phantom(radius=4)
    assert dice(run("hkmfsrt", case).labels, case.tumour) > 0.85


@given(shape=st.tuples(*[st.integers(1, 200)] * 2), step=st.sampled_from([0.5, 1, 3, 40]))
def test_patches_cover_every_voxel(shape, step):
    covered = np.zeros(shape, bool)
    for box in patches(shape, 32, (step, 1)):
        covered[box] = True
    assert covered.all()


@every_paper
def test_a_drawing_with_fewer_values_than_clusters(pipeline):
    case = phantom(noise=0)
    assert dice(run(pipeline, case).labels, case.tumour) > 0.9
    assert not run(pipeline, phantom(noise=0, radius=0)).labels.any()


@every_paper
def test_a_dark_core_counts_though_the_rim_is_open(pipeline):
    case = phantom(radius=20)
    hollow = ball((128, 128), (50, 85), 12) | ball((128, 128), (64, 85), 9)
    case.image[hollow & case.tumour] -= 0.5
    assert run(pipeline, case).labels[ball((128, 128), (50, 85), 12)].all()


def test_a_shallow_dent_is_not_filled():
    dented = ball((80, 80), (40, 40), 25) & ~ball((80, 80), (40, 98), 40)
    filled = fill_bays(dented, mask=np.ones((80, 80), bool), spacing=(1, 1))
    assert not filled[40, 59:].any()


def test_a_tumour_that_outweighs_each_tissue_is_not_taken_for_normal():
    case, noise = phantom(radius=0), np.random.default_rng(1).normal(0.8, 0.01, (128, 128))
    tumour = ball((128, 128), (64, 92), 26)
    case.image[tumour] = noise[tumour]
    assert dice(run("gradient-growing", case).labels, tumour) > 0.9


def test_simaiyas_derived_inputs_vote_too():
    case = phantom()
    result = run("hkmfsrt", case, inputs="all")
    assert dice(result.labels, case.tumour) > 0.9
    assert 6 < result.stages["votes"].max() <= 12
    filled = result.stages["filled mask"]
    assert (filled == filled.max())[case.tumour].all()
    assert len(np.unique(filled[case.mask])) == 2
    assert "votes" not in run("hkmfsrt", case, baseline=True).stages


def test_kumars_engine_and_its_error():
    case = phantom()
    result = run("amsom-texture", case, method="fcm", texture_weight=0)
    alone = bs.cluster(result.stages["denoised"], "fcm", 3, mask=case.mask)
    assert np.mean(result.stages["clusters"] == alone.labels) > 0.999
    measured = bs.measure(alone, result.stages["denoised"])["psnr_db"][0]
    assert result.details["psnr_db"] == pytest.approx(measured, abs=0.05)
