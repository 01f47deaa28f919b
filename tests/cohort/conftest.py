import pytest
from cohorts import InProcess


@pytest.fixture
def pool(monkeypatch):
    return InProcess().install(monkeypatch)
