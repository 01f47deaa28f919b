import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import skfuzzy
from clustering_data import X, problem, slabs
from numpy.testing import assert_allclose
from scipy.stats import norm

from napari_brainseg.core.cluster.fitting import fit
from napari_brainseg.core.cluster.fuzzy import fcm_memberships, fkm, fkm_memberships


def test_fcm_by_hand():
    model = fit(X, "fcm", 2)
    assert_allclose(model.centres.ravel(), [1.0858, 9.9853], atol=2e-4)
    assert_allclose(model.memberships(np.array([7])).ravel(), [0.2031, 0.7969], atol=1e-4)


def test_fcm_is_scikit_fuzzy_on_a_summary():
    values = slabs((30, 30, 30), noise=35)[0].ravel()
    shares = skfuzzy.cmeans(
        values[None], 3, 2, 0.005, 300, init=np.eye(3)[:, np.arange(27_000) % 3]
    )
    expected = shares[1][shares[0].ravel().argsort()]
    with mock.patch("skfuzzy.cmeans", wraps=skfuzzy.cmeans) as spy:
        model = fit(values, "fcm", 3)
    assert spy.call_args.args[0].shape == (1, 4096)
    assert_allclose(model.memberships(values), expected, atol=0.005)


def test_fcm_does_not_load_scikit_learn():
    script = (
        "import sys; from napari_brainseg.core.cluster.images import fit;"
        "fit([0, 1, 2, 7, 10, 12], 'fcm', 2); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_fkm_by_hand():
    found = fkm(problem(X, 2))
    assert found.details["temperature"] == pytest.approx(4.8889, abs=1e-4)
    assert_allclose(np.sort(found.centres.ravel()), [1.0055, 9.6691], atol=1e-4)


@pytest.mark.parametrize(("temperature", "expected"), [(0.001, [1, 9.6667]), (100, [5.3333] * 2)])
def test_fkm_runs_from_kmeans_to_one_mean(temperature, expected):
    found = fkm(problem(X, 2), softness=temperature / 4.8889)
    assert_allclose(np.sort(found.centres.ravel()), expected, atol=1e-4)


def test_a_far_point_is_shared_by_fcm_but_not_by_fkm():
    points, centres = np.array([[1.0], [20]]), np.array([[0.0], [4]])
    assert_allclose(fkm_memberships(points, centres, 8)[0], [0.7311, 0], atol=1e-4)
    assert_allclose(fcm_memberships(points, centres)[0], [0.9, 0.3902], atol=1e-4)


def test_em_recovers_a_mixture():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(0, 1, 16_000), rng.normal(6, 2, 4000)])
    shares = fit(values, "em", 2).memberships(values)
    means = shares @ values / shares.sum(axis=1)
    spreads = np.sqrt((shares * (values - means[:, None]) ** 2).sum(axis=1) / shares.sum(axis=1))
    assert_allclose(means, [0, 6], atol=0.1)
    assert_allclose(spreads, [1, 2], atol=0.1)
    assert_allclose(shares.mean(axis=1), [0.8, 0.2], atol=0.01)
    joint = np.array([0.8 * norm.pdf(values), 0.2 * norm.pdf(values, 6, 2)])
    assert np.mean(shares.argmax(axis=0) == joint.argmax(axis=0)) > 0.995


def test_em_says_when_it_was_cut_short():
    values = slabs(noise=60)[0].ravel()
    assert not fit(values, "em", 3, rounds=1).details["converged"]
    assert fit(values, "em", 3).details["converged"]
