import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import binomtest, wilcoxon

from napari_brainseg.cohort.compare import statistics


def runs_of(scores, subjects=None):
    """From each method's scores by case, or by case and seed. NaN is a failure."""
    rows = [
        {"case": case, "subject": subjects[case] if subjects else case, "method": method}
        | {"seed": seed, "status": "failed" if np.isnan(value) else "ok", "dice": value}
        for method, cases in scores.items()
        for case, seeds in enumerate(cases)
        for seed, value in enumerate(np.atleast_1d(seeds))
    ]
    return statistics.with_failures_counted(pd.DataFrame(rows))


def summary_of(runs):
    tests = statistics.pairwise_tests(runs, "dice")
    return statistics.summary_of(runs, tests, "dice").set_index("method")


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=7).filter(any))
@example(list(range(-5, 20)))
def test_wilcoxon_equals_scipys(steps):
    differences = np.array(steps) / 10
    expected = wilcoxon(differences[differences != 0]).pvalue if np.count_nonzero(steps) > 1 else 1
    assert statistics.wilcoxon(differences) == pytest.approx(expected)


def test_holm():
    corrected = statistics.holm(np.array([0.01, 0.04, 0.03, 0.005, 0.7, 0.6]))
    assert corrected == pytest.approx([0.05, 0.12, 0.12, 0.03, 1, 1])


def test_the_interval_of_many_subjects_is_near_that_of_the_normal_theory():
    values = np.random.default_rng(0).normal(0.5, 0.1, 1000)
    reach = 1.96 * values.std() / np.sqrt(1000)
    expected = values.mean() - reach, values.mean() + reach
    assert statistics.interval(values, (0, 1)) == pytest.approx(expected, abs=0.15 * reach)


@pytest.mark.parametrize(("right", "cases"), [(5, 5), (0, 8), (13, 15), (90, 120)])
def test_the_interval_of_a_share_is_clopper_and_pearsons(right, cases):
    found = statistics.interval((np.arange(cases) < right).astype(float), (0, 1))
    assert found == pytest.approx(binomtest(right, cases).proportion_ci(), abs=0.01)


def with_misses(rng, count):
    return rng.beta(18, 2, count) * (rng.random(count) > 0.1)


def distances(rng, count):
    return np.where(rng.random(count) < 0.05, 373, rng.lognormal(1, 0.7, count))


@pytest.mark.parametrize("subjects", [2, 5, 10, 30])
@pytest.mark.parametrize(
    ("draw", "column", "paired"),
    [
        (lambda rng, count: rng.beta(5, 1, count), "dice", False),
        (with_misses, "dice", False),
        (with_misses, "dice", True),
        (distances, "hd95_mm", False),
        (lambda rng, count: rng.lognormal(0, 1, count), "seconds", False),
        (lambda rng, count: rng.normal(25, 2, count), "psnr_db", True),
    ],
)
def test_an_interval_covers_what_it_says_or_is_not_given(
    monkeypatch, draw, column, paired, subjects
):
    monkeypatch.setattr(statistics, "RESAMPLES", 499)
    rng, measure = np.random.default_rng(0), statistics.metric_named(column)
    mean = draw(rng, 100_000).mean()

    def simulated():
        values = draw(rng, subjects)
        if not paired:
            return np.subtract(statistics.interval(values, measure.bounds), mean)
        pair = statistics.paired(pd.DataFrame({"a": values, "b": mean}), "a", "b", measure)
        return pair["difference_low"], pair["difference_high"]

    low, high = np.transpose([simulated() for _ in range(200)])
    if measure.bounds is None and subjects < 10:
        assert np.isnan([low, high]).all()
    else:
        assert np.mean((low <= 0) & (high >= 0)) >= 0.95


def test_pairs_are_tested_and_corrected():
    base = np.linspace(0.1, 0.8, 8)
    runs = runs_of({"low": base, "same": base, "high": base + np.arange(1, 9) / 100})
    tests = statistics.pairwise_tests(runs, "dice")
    assert list(tests["method"]) == ["high", "high", "low"]
    assert list(tests["p"]) == pytest.approx([2 / 256, 2 / 256, 1])
    assert list(tests["p_holm"]) == pytest.approx([6 / 256, 6 / 256, 1])
    assert tests[["wins", "ties"]].values.tolist() == [[8, 0], [8, 0], [0, 8]]
    assert list(summary_of(runs)["rank"]) == [2.5, 2.5, 1]


def test_neither_seeds_nor_visits_pass_for_more_subjects():
    runs = runs_of({"a": [[0.9] * 5] * 3 + [[0.5] * 5], "b": [0.1] * 4}, subjects="xxxy")
    assert summary_of(runs)["dice"]["a"] == pytest.approx(0.7)
    assert statistics.pairwise_tests(runs, "dice")["p"][0] == 0.5


def test_the_spread_over_seeds():
    row = summary_of(runs_of({"a": [[0.9, 0.5], [0.5, 0.9]]})).loc["a"]
    assert row[["dice", "worst_seed", "seed_sd"]].tolist() == pytest.approx([0.7, 0.5, 0.08**0.5])


def test_a_failure_ranks_below_a_miss():
    summary = summary_of(runs_of({"fails": [np.nan, 1.0], "misses": [0.0, 1.0]}))
    assert list(summary["dice"]) == [0.5, 0.5]
    assert list(summary["rank"]) == [1.75, 1.25]
