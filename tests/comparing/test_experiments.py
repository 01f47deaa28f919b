import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import save
from phantoms import dice, phantom

import napari_brainseg as bs
from napari_brainseg.api.comparison.entries import entry_of
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.compare.experiments import EXPERIMENTS, Claim, verdicts_on


def experiment(*arguments):
    return CliRunner().invoke(brainseg, ["experiment", *map(str, arguments), "--seeds", "1"])


def test_verdicts():
    base, steps = np.linspace(0.4, 0.8, 9), np.arange(1, 10) / 100
    scores = {"a": base, "better": base + steps, "mixed": base + steps * np.resize([1, -1], 9)}
    runs = pd.DataFrame(scores).melt(var_name="method", value_name="dice", ignore_index=False)
    runs = runs.reset_index(names="case").assign(subject=lambda table: table["case"])
    claims = {
        Claim("better", "a"): "holds",
        Claim("a", "better"): "contradicted",
        Claim("mixed", "a"): "not shown",
        Claim("a", 0.55): "holds",
        Claim("a", 0.62): "not shown",
        Claim("a", 0.9): "contradicted",
        Claim("a", "better", "psnr_db"): "not tested",
    }
    table = verdicts_on(list(claims), runs, "dice")
    assert list(table["verdict"]) == list(claims.values())
    assert table["p_holm"][0] == pytest.approx(3 * 2 / 2**9)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_claim_is_between_entries_that_can_run(name):
    entries, claims = EXPERIMENTS[name].entries, EXPERIMENTS[name].claims
    recipes = {repr(entry_of(each).recipe) for each in entries.values()}
    assert len(recipes) == len(entries)
    sides = {side for each in claims for side in (each.entry, each.rival) if isinstance(side, str)}
    assert sides <= entries.keys()


def test_raos_sweep_is_plotted(tmp_path, quick):
    case = phantom(spacing=(2, 2))
    files = {"flair": case.image.clip(0, 1) * 255, "truth": case.tumour, "mask": case.mask}
    for role, image in files.items():
        save(image, tmp_path / f"{role}.png")
    (tmp_path / "a.csv").write_text("case,flair,truth,brain_mask\na,flair.png,truth.png,mask.png")
    result = experiment("rao", tmp_path / "a.csv", "--spacing", "2,2", "-o", tmp_path / "rao.html")
    assert result.exit_code == 0, result.output
    assert "86.67%" in result.output
    assert 'alt="Plot of sweep"' in (tmp_path / "rao.html").read_text("utf-8")
    summary = pd.read_csv(tmp_path / "rao_files/summary.csv", index_col="method")

    scan = bs.read(flair=tmp_path / "flair.png", spacing=(2, 2))
    own = {"pipeline": "cluster-contour", "method": "kmeans", "mask": case.mask}
    swept = bs.sweep(scan, case.tumour, n_clusters=[2, 5], **own)
    for k, score in zip(swept["k"], swept["dice"], strict=True):
        single = dice(bs.segment(scan, n_clusters=k, **own).labels, case.tumour)
        assert [score, summary["dice"][f"kmeans, k={k}"]] == pytest.approx([single] * 2)


def test_an_experiment_needs_its_truths(cases, pool):
    for truth in cases.glob("*/truth.nii.gz"):
        truth.unlink()
    assert "needs one or the other" in experiment("kumar", cases).output
    assert "whole brain" in experiment("saha", cases).output
    assert "Choose from saha" in experiment("nobody", cases).output
    assert not pool.ran
