import pytest
from cohorts import InProcess, give_confidence, patients

import napari_brainseg as bs


@pytest.fixture
def pool(monkeypatch):
    return InProcess().install(monkeypatch)


@pytest.fixture
def cases(tmp_path):
    return patients(tmp_path / "cases")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results" / "out"


@pytest.fixture
def run(cases, out, pool):
    def batch(source=cases, **options):
        defaults = {"method": "kmeans", "n_clusters": 3, "progress": False}
        return bs.batch(source, out, **defaults | options)

    return batch


@pytest.fixture
def confident(monkeypatch):
    give_confidence(monkeypatch, {"p0": 0.9, "p1": 0.4, "p2": 0.7})


@pytest.fixture
def plain_report(monkeypatch):
    """The report's plots take longer than a small batch, and most tests do not look at them."""
    monkeypatch.setattr("napari_brainseg.cohort.batch.report._plots", lambda distributions: ())
