from copy import deepcopy

import joblib
import pytest
from hypothesis import HealthCheck, settings

import napari_brainseg as bs
from napari_brainseg.core.anatomy import skull_stripping, volume

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=10,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


PURE = {
    (volume, "register_template"): volume.register_template,
    (skull_stripping, "strip_skull"): skull_stripping.strip_skull,
}


def remembering(function):
    found = {}

    def call(*arguments, **options):
        if (key := joblib.hash((arguments, options))) not in found:
            found[key] = function(*arguments, **options)
        return deepcopy(found[key])

    return call


@pytest.fixture(autouse=True, scope="session")
def _one_anatomy_per_image():
    """The tests read the same few heads again and again."""
    with pytest.MonkeyPatch.context() as patch:
        for place, function in PURE.items():
            patch.setattr(*place, remembering(function))
        yield


@pytest.fixture
def afresh(monkeypatch):
    """For a test of whether the same input gives the same answer, or of what happens on the way."""
    for place, function in PURE.items():
        monkeypatch.setattr(*place, function)


@pytest.fixture(scope="session")
def sample():
    return bs.sample(spacing=2.0)


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="Fail a test that would be skipped, as for want of a browser or a validator.",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report
