import pytest
from cohorts import InProcess, patients

from napari_brainseg.api.comparison.one_scan import ScanSetup
from napari_brainseg.cohort.compare import outputs, statistics


@pytest.fixture
def pool(monkeypatch):
    return InProcess().install(monkeypatch)


@pytest.fixture
def cases(tmp_path, monkeypatch):
    """Slabs, in which a search for the brain would take longer than the comparison."""
    monkeypatch.setattr(ScanSetup, "_brain", lambda setup: None)
    return patients(tmp_path / "cases")


@pytest.fixture
def quick(monkeypatch, pool):
    """Plots and intervals take longer than a small comparison, and most tests look at neither."""
    monkeypatch.setattr(outputs, "summary_plots", lambda comparison: {})
    monkeypatch.setattr(statistics, "RESAMPLES", 20)
