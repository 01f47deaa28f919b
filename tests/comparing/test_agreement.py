import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

from napari_brainseg.cohort.compare.agreement import paired_sizes, volume_agreement
from napari_brainseg.render.comparison_plots import bland_altman

# Peak flow by two meters, from Bland and Altman (1986).
LARGE = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]


def runs_of(found, true, **columns):
    """NaN is a failure."""
    found, cases = np.asarray(found, float), np.arange(len(true))
    return pd.DataFrame(
        {"method": "a", "case": cases, "subject": cases, "dice_whole": 1.0}
        | {"status": np.where(np.isnan(found), "failed", "ok"), "volume_ml_whole": found}
        | {"truth_volume_ml_whole": np.where(np.isnan(found), np.nan, true), **columns}
    )


def figures(runs):
    return volume_agreement(runs).iloc[0].drop(["method", "region", "unit", "cases"]).astype(float)


@settings(max_examples=8, deadline=None)
@given(st.integers(5, 40), st.floats(-20, 20), st.floats(1, 40))
def test_the_icc_and_its_interval_are_pingouins(count, bias, noise):
    rng = np.random.default_rng(count)
    true = rng.lognormal(3.5, 0.7, count)
    found = true + rng.normal(bias, noise, count)
    long = pd.DataFrame({"found": found, "true": true}).reset_index().melt("index")
    with pytest.MonkeyPatch.context() as patch:
        for option in [name for name in pingouin.options if name.startswith("round.")]:
            patch.delitem(pingouin.options, option)
        # Its second row is ICC(A,1), and its last column the interval.
        theirs = pingouin.intraclass_corr(long, "index", "variable", "value").iloc[1]
    ours = figures(runs_of(found, true))
    assert ours["icc"] == pytest.approx(theirs["ICC"])
    assert list(ours[["icc_low", "icc_high"]]) == pytest.approx(list(theirs.iloc[-1]))


def test_the_limits_are_those_that_bland_and_altman_print():
    ours = figures(runs_of(LARGE, MINI))
    sd = (ours["upper_limit"] - ours["lower_limit"]) / (2 * 1.96)
    assert (round(ours["bias"], 1), round(sd, 1)) == (-2.1, 38.8)
    expected = stats.ttest_rel(LARGE, MINI).confidence_interval()
    assert list(ours[["bias_low", "bias_high"]]) == pytest.approx(list(expected))


def test_the_plot_has_pingouins_dots_and_lines():
    runs, (ours, theirs) = runs_of(LARGE, MINI), Figure().subplots(2)
    bland_altman(ours, next(volume_agreement(runs).itertuples()), next(paired_sizes(runs))[1])
    pingouin.plot_blandaltman(LARGE, MINI, confidence=None, annotate=False, ax=theirs)
    np.testing.assert_allclose(ours.lines[0].get_xydata(), theirs.collections[0].get_offsets())
    levels = [{line.get_ydata()[0] for line in x} - {0} for x in (ours.lines[2:], theirs.lines)]
    assert sorted(levels[0]) == pytest.approx(sorted(levels[1]), abs=0.01)


def test_neither_seeds_nor_visits_pass_for_more_subjects():
    runs = runs_of(LARGE, MINI)
    repeated = pd.concat([runs, runs[:5], runs[:2].assign(case=[100, 101])], ignore_index=True)
    pd.testing.assert_series_equal(figures(repeated), figures(runs))


def test_errors_of_opposite_sign_in_one_subject_do_not_cancel():
    true = np.repeat([20.0, 40, 60, 80], 2)
    ours = figures(runs_of(true + np.tile([-10, 10], 4), true, subject=np.repeat(range(4), 2)))
    assert ours["upper_limit"] > 1.96 * 10
    assert ours["icc"] < 0.95


def test_a_failed_run_found_nothing():
    true = [10, 20, 30, 40]
    runs = [runs_of([10, 20, 30, np.nan], true), runs_of(true, true, method="b")]
    table = volume_agreement(pd.concat(runs, ignore_index=True))
    assert table[["bias", "failed", "subjects"]].values.tolist() == [[-10, 1, 4], [0, 0, 4]]
    assert table["icc"][1] == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("found", "true"), [([1, 2], [1, 3]), ([0] * 3, [0] * 3)])
def test_there_is_no_icc_of_two_subjects_or_of_one_size(found, true):
    assert np.isnan(figures(runs_of(found, true))["icc"])
