"""Days, rates of growth and doubling time, for outlines whose volumes are known."""

from datetime import date

import numpy as np
import pytest
from matplotlib.figure import Figure
from visits import totals, visit

import napari_brainseg as bs
from napari_brainseg.measures.change_words import change_in_words
from napari_brainseg.render.plots import volume_curve


@pytest.fixture(scope="module")
def change():
    """A block doubles in 60 days, keeps its size on that day, and halves in 30 more."""
    scan = visit(spacing=3).scan
    labels = [np.zeros(scan.grid.shape, np.uint8) for _ in range(4)]
    for each, length in zip(labels, (5, 10, 10, 5), strict=True):
        each[30 : 30 + length, 30:40, 30:40] = 1
    dates = ["2024-01-10", "2024-03-10", "2024-03-10", date(2024, 4, 9)]
    return bs.follow(*[scan] * 4, labels=labels, dates=dates)


def test_rates_are_since_the_visit_before(change):
    rows = totals(change, "whole")
    assert rows["days"].tolist() == list(change.days) == [0, 60, 60, 90]
    assert change.dates[-1] == date(2024, 4, 9)
    per_day = np.array([np.nan, 13.5 / 60, np.nan, -13.5 / 30])
    np.testing.assert_allclose(rows["growth_ml_per_month"], per_day * 30.4375, rtol=1e-5)
    np.testing.assert_allclose(rows["doubling_days"], [np.nan, 60, np.nan, np.nan])


def test_the_summary_and_the_curve_use_days(change):
    headline, *rest = change_in_words(change)
    assert " in 90 days" in headline
    assert "30 days since the previous visit, the tumour changed by −13.7 mL a" in rest[0]
    rows = totals(change, "whole").reset_index()
    for table, places in ((rows, [0, 60, 60, 90]), (rows.assign(days=np.nan), [1, 2, 3, 4])):
        volume_curve(axes := Figure().subplots(), table)
        assert list(axes.lines[0].get_xdata()) == places
