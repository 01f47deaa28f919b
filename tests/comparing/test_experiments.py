import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import save
from phantoms import dice, phantom

import napari_brainseg as bs
from napari_brainseg.api.comparison.entries import entry_of
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.compare.claims import Claim, verdicts_on
from napari_brainseg.cohort.compare.experiments import EXPERIMENTS, run_experiment
from napari_brainseg.core.cluster import multiobjective


def experiment(*arguments):
    return CliRunner().invoke(brainseg, ["experiment", *map(str, arguments)])


def runs_of(count):
    base, steps = np.linspace(0.4, 0.8, count), np.arange(1, count + 1) / 100
    scores = {"a": base, "better": base + steps, "mixed": base + steps * np.resize([1, -1], count)}
    runs = pd.DataFrame(scores).melt(var_name="method", value_name="dice", ignore_index=False)
    return runs.reset_index(names="case").assign(subject=lambda table: table["case"])


def test_verdicts():
    claims = {
        Claim("better", "a", family="one"): "holds",
        Claim("a", "better", family="other"): "contradicted",
        Claim("mixed", "a", family="one"): "not shown",
        Claim("a", 0.55): "holds",
        Claim("a", 0.62): "not shown",
        Claim("a", 0.9): "contradicted",
        # Nine perfect scores have an interval from 0.025 ** (1 / 9), which is 0.66.
        Claim("a", 0.7): "too few cases",
        Claim("a", "better", "psnr_db", "one"): "not tested",
    }
    table = verdicts_on(list(claims), runs_of(9), "dice")
    assert list(table["verdict"]) == list(claims.values())
    assert list(table["family"][:2]) == ["one (2 tests)", "other (1 test)"]
    assert list(table["p_holm"][:2]) == pytest.approx([2 * 2 / 2**9, 2 / 2**9])


@pytest.mark.parametrize(
    ("count", "tests", "verdict"),
    [(1, 1, "too few cases"), (5, 1, "too few cases"), (6, 1, "holds"), (6, 2, "too few cases")],
)
def test_a_win_on_every_case_needs_enough_of_them(count, tests, verdict):
    table = verdicts_on([Claim("better", "a", family="wins")] * tests, runs_of(count), "dice")
    assert set(table["verdict"]) == {verdict}


def test_one_case_proves_no_figure():
    assert verdicts_on([Claim("a", 0.1)], runs_of(1), "dice")["verdict"][0] == "too few cases"


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_claim_is_between_entries_that_can_run(name):
    entries, claims = EXPERIMENTS[name].entries, EXPERIMENTS[name].claims
    recipes = {repr(entry_of(each).recipe) for each in entries.values()}
    assert len(recipes) == len(entries)
    sides = {side for each in claims for side in (each.entry, each.rival) if isinstance(side, str)}
    assert sides <= entries.keys()
    for side in sides - {"fcm", "em", "fuzzy-vgaps"} if name.startswith("saha") else sides:
        assert entries[side][1]["as_published"]
        assert "as_published" not in entries[f"{side} (default)"][1]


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
    for form, published in {"": True, " (default)": False}.items():
        own = {"pipeline": "cluster-contour", "method": "kmeans", "as_published": published}
        swept = bs.sweep(scan, case.tumour, n_clusters=[2, 5], mask=case.mask, **own)
        for k, score in zip(swept["k"], swept["dice"], strict=True):
            single = dice(bs.segment(scan, n_clusters=k, mask=case.mask, **own).labels, case.tumour)
            assert [score, summary["dice"][f"kmeans, k={k}{form}"]] == pytest.approx([single] * 2)
    assert "tumour" in summary.index
    assert set(pd.read_csv(tmp_path / "rao_files/claims.csv")["verdict"][:5]) == {"too few cases"}


def test_saha_counts_the_tissues_and_the_lesions(tmp_path, quick, monkeypatch):
    monkeypatch.setattr(multiobjective, "FREE_STEPS", 2)
    monkeypatch.setattr(multiobjective, "FIXED_STEPS", 1)
    truth = np.repeat([1, 2, 3, 4], [7, 7, 7, 3])[:, None].repeat(20, axis=1)
    noise = np.random.default_rng(0).normal(0, 3, (2, *truth.shape))
    # Neither contrast alone tells the lesions from grey matter and from CSF.
    save(np.array([0, 40, 120, 200, 120])[truth] + noise[0], tmp_path / "a/t1.png")
    save(np.array([0, 220, 120, 60, 220])[truth] + noise[1], tmp_path / "a/t2.png")
    save(truth, tmp_path / "a/truth.png")
    table, findings = run_experiment("saha-ms", tmp_path)
    found = table.set_index("method").loc["semi-mrimoo"]
    assert (found["clusters"], found["dice_4"]) == (4, 1)
    assert findings.claims.iloc[-1][["value", "verdict"]].tolist() == [1, "too few cases"]


def test_an_experiment_needs_its_truths(cases, pool):
    for truth in cases.glob("*/truth.nii.gz"):
        truth.unlink()
    assert "needs one or the other" in experiment("kumar", cases).output
    assert "whole brain" in experiment("saha", cases).output
    assert "Choose from saha" in experiment("nobody", cases).output
    assert not pool.ran
