import pytest
from hypothesis import HealthCheck, settings

import napari_brainseg as bs

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=10,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def sample():
    return bs.sample(spacing=2.0)
