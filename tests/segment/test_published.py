import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import InProcess, save
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import ball, dice, phantom
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.core.head import Head
from napari_brainseg.core.papers import brain
from napari_brainseg.core.pipelines import PIPELINES

STAGES = {
    "amsom-texture": "skull removed, denoised, texture, clusters, brightest object",
    "cluster-contour": "skull removed, median, clusters, upper half, morphology, grown, level set",
    "hkmfsrt": "clusters, skull removed, mean, filled mask, ratio, votes, candidates, "
    "skull distance",
    "gradient-growing": "skull removed, snn, toboggan, clusters, seed, gradient",
}
OTHER_ENGINE = dict.fromkeys(STAGES, "fcm") | {"gradient-growing": "hierarchical-kmeans"}
every_paper = pytest.mark.parametrize("pipeline", STAGES)


def run(pipeline, case, contrast="flair", **options):
    scan = bs.read(**{contrast: case.image}, spacing=case.spacing)
    return bs.segment(scan, pipeline, mask=case.mask, as_published=True, **options)


@every_paper
def test_it_finds_the_phantom_with_none_of_our_steps(pipeline, monkeypatch):
    for ours in ("tumour_rule", "fill_bays", "peak", "Brain.of"):
        monkeypatch.delattr(f"{brain.__name__}.{ours}")
    result = run(pipeline, phantom(radius=20))
    assert dice(result.labels, phantom(radius=20).tumour) > 0.9
    assert ", ".join(result.stages) == f"{STAGES[pipeline]}, boundary"
    (step,) = result.history
    papers = {"method", "n_clusters", "denoise", "flatten", "box", "baseline"}
    assert step["options"].keys() - papers == {"pipeline", "as_published", "rng"}
    assert any("even a healthy one" in doubt for doubt in result.doubts)


@every_paper
def test_the_engine_and_k_change_the_outline(pipeline):
    # Growing takes any seed within a sharp edge to that edge, so these clouds have none.
    case = phantom(radius=0)

    def changes(seed, change):
        clouds = ndi.gaussian_filter(np.random.default_rng(seed).normal(size=(128, 128)), 3)
        cloudy = case._replace(image=(2 + clouds) * case.mask)
        one, other = (run(pipeline, cloudy, insist=True, **each).labels for each in ({}, change))
        return one.any() and (one != other).sum() > 10

    for change in ({"method": OTHER_ENGINE[pipeline]}, {"n_clusters": 8}):
        assert any(changes(seed, change) for seed in range(4)), change


def test_raos_first_steps_are_scipys():
    case = phantom(spacing=(0.5, 0.5))
    stages = run("cluster-contour", case, method="kmeans", n_clusters=4).stages
    inner = ndi.binary_erosion(case.mask, iterations=2)
    median = (ndi.median_filter(case.image, 3) - case.image.min()) / np.ptp(case.image)
    np.testing.assert_allclose(stages["median"][inner], median[inner], atol=1e-6)
    centres = np.array(ndi.mean(stages["median"], stages["clusters"], range(1, 5)))
    upper = np.flatnonzero(centres > (centres[0] + centres[-1]) / 2) + 1
    np.testing.assert_array_equal(stages["upper half"], np.isin(stages["clusters"], upper))


def test_simaiya_keeps_several_tumours_but_none_on_the_skull():
    case = phantom()
    second = ball((128, 128), (80, 40), 7)
    rim = case.mask & ~ball((128, 128), (64, 64), 54) & ball((128, 128), (120, 64), 15)
    case.image[second | rim] = 0.9
    result = run("hkmfsrt", case)
    assert result.stages["candidates"][rim].any()
    assert not result.labels[rim].any()
    assert dice(result.labels, case.tumour | second) > 0.9
    assert dice(run("hkmfsrt", case, baseline=True).labels, case.tumour) > 0.9


@pytest.mark.parametrize("pipeline", ["cluster-contour", "gradient-growing"])
@settings(max_examples=3)
@given(turns=st.integers(1, 3), gain=st.sampled_from([1e-3, 4000]), step=st.sampled_from([0.8, 2]))
def test_turning_gain_and_voxel_size_hardly_matter(pipeline, turns, gain, step):
    case = phantom()
    image, mask = np.rot90(case.image, turns) * gain, np.rot90(case.mask, turns)
    other = run(pipeline, case._replace(image=image, mask=mask, spacing=(step, step)))
    assert dice(other.labels, np.rot90(run(pipeline, case).labels, turns)) > 0.98


@every_paper
def test_a_volume_works_whichever_axis_its_slices_lie_along(pipeline):
    case = phantom(spacing=(2, 2), radius=20)
    image, mask, tumour = (np.stack([each] * 3, axis=1) for each in case[:3])
    found = PIPELINES[pipeline](Head({"flair": image}, (2, 6, 2)), mask=mask, as_published=True)
    assert dice(found.labels, tumour) > 0.9


@every_paper
def test_drawings_and_tiny_masks(pipeline):
    case, tiny = phantom(noise=0, radius=20), np.zeros((128, 128), bool)
    assert dice(run(pipeline, case).labels, case.tumour) > 0.9
    tiny[64:65, 20:100] = True
    assert not run(pipeline, case._replace(mask=tiny)).labels[~tiny].any()
    with pytest.raises(bs.InputError, match="constant inside the brain mask"):
        run(pipeline, case._replace(mask=~case.mask))


def test_an_option_of_ours_is_refused_before_any_work():
    options = {"pipeline": "hkmfsrt", "as_published": True, "least_evidence": 20}
    with pytest.raises(bs.InputError, match="as published has no option 'least_evidence'"):
        bs.segment("nowhere.png", **options)
    with pytest.raises(bs.InputError, match="as published has no option 'least_evidence'"):
        bs.Recipe(({"step": "segment", "options": options},))


def test_commands_and_recipes_reach_it(tmp_path, monkeypatch, sample):
    InProcess().install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    flair = sample.scan.images["flair"][..., 40]
    picture = save(255 * flair / flair.max(), tmp_path / "in/a/flair.png")
    result = bs.segment(picture, "gradient-growing", as_published=True, n_clusters=2)
    assert dice(result.labels, bs.segment(picture, "gradient-growing", n_clusters=2).labels) < 0.9
    bs.Recipe.from_history(result.history).save("recipe.json")
    flags = "--pipeline gradient-growing --as-published --n-clusters 2"
    entry = "gradient-growing:as_published=true:k=2"
    for command in (
        f"segment in/a/flair.png {flags} -o flags.png",
        "segment in/a/flair.png --recipe recipe.json -o recipe.png",
        f"batch in {flags} -o out",
        f"compare in/a/flair.png --truth flags.png --methods {entry} --table compared.csv",
    ):
        ran = CliRunner().invoke(brainseg, command.split())
        assert ran.exit_code == 0, ran.output
    for saved in ("flags.png", "recipe.png", "out/a/labels.nii.gz"):
        assert bs.evaluate(result, saved)["dice"][0] == 1
    assert pd.read_csv("compared.csv")["dice"][0] == 1
