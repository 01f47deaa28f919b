import itertools

import numpy as np
import pytest
from clustering_data import blobs, revealed, slabs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from napari_brainseg import InputError
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.amosa import (
    MOST_MEMBERS,
    Archive,
    Member,
    acceptance,
    advance,
    anneal,
    domination,
)
from napari_brainseg.core.cluster.fitting import fit, needs_known


def member(*costs):
    return Member(np.array(costs), np.array(costs, float))


def assert_none_dominates(rows):
    for first, second in itertools.permutations(rows, 2):
        assert not all(a <= b for a, b in zip(first, second, strict=True))


def test_domination_by_hand():
    amount = domination(np.array([1, 2]), np.array([3, 3]), np.array([4, 2]))
    assert amount == 0.25
    assert acceptance(amount, 0.25) == pytest.approx(0.2689, abs=1e-4)
    assert domination(np.array([1, 3]), np.array([3, 3]), np.array([4, 2])) == 0.5


@pytest.mark.parametrize(
    ("current", "new", "chance", "lucky", "unlucky"),
    [
        # Amounts: 1/4 from the archive and 1/16 from the current solution.
        ((2, 2), (3, 3), 1 / (1 + np.exp(5 / 32)), (3, 3), (2, 2)),
        # Neither dominates, and the archive's amount is 1/4.
        ((4, 2), (3, 3), 1 / (1 + np.exp(1 / 4)), (3, 3), (4, 2)),
        # The new one is better, but the archive is better still.
        ((4, 4), (3, 3), 1 / (1 + np.exp(-1 / 4)), (1, 1), (3, 3)),
    ],
)
def test_dominated_moves(current, new, chance, lucky, unlucky):
    archive = Archive([member(1, 1), member(0, 4), member(4, 0)])
    for draw, expected in ((chance - 1e-6, lucky), (chance + 1e-6, unlucky)):
        assert tuple(advance(archive, member(*current), member(*new), 1, draw).costs) == expected
    assert len(archive.members) == 3


def test_a_good_move_displaces_what_it_dominates():
    archive = Archive([member(2, 2), member(0, 4), member(2, 2)])
    assert tuple(advance(archive, member(0, 4), member(1, 1), 1, 0.99).costs) == (1, 1)
    assert archive.costs.tolist() == [[0, 4], [1, 1]]


@given(st.integers(0, 1000))
def test_the_archive_stays_small_and_keeps_each_best(seed):
    rng, archive, best = np.random.default_rng(seed), Archive([]), np.full(3, np.inf)
    for costs in rng.dirichlet([1, 1, 1], 150) * rng.uniform(1, 1.1, (150, 1)):
        archive.offer(member(*costs))
        best = np.minimum(best, costs)
        assert_array_equal(archive.costs.min(axis=0), best)
        assert len(archive.members) <= MOST_MEMBERS
    assert_none_dominates(archive.costs)


def test_annealing_finds_a_known_front():
    rng, tried = np.random.default_rng(0), []

    def scored(x):
        return Member(x, np.array([x**2, (x - 2) ** 2]))

    def neighbour(x):
        tried.append(x + rng.laplace(scale=0.3))
        return scored(tried[-1])

    archive = Archive([scored(6.0)])
    anneal(archive, neighbour, 50, rng)
    front = sorted(each.solution for each in archive.members)
    assert len(tried) == 1550
    assert (front[0], front[-1]) == pytest.approx((0, 2), abs=0.05)


def test_only_semi_mrimoo_needs_examples():
    assert [method for method in METHODS if needs_known(method)] == ["semi-mrimoo"]
    points, truth = blobs(1, 300)
    for known in (None, np.zeros_like(truth), truth == 1):
        with pytest.raises(InputError, match="at least two classes"):
            fit(points, "semi-mrimoo", 3, known=known)


def test_examples_join_two_blobs_into_one_class():
    points, truth = blobs(3, 3000)
    joined = np.array([1, 1, 2])[truth]
    model = fit(points, "semi-mrimoo", "auto", known=revealed(joined))
    assert_array_equal(model.predict(points) + 1, joined)


def test_examples_move_the_boundary():
    values = np.linspace(0, 1, 1000)
    truth = 1 + (values > 0.8)
    model = fit(values, "semi-mrimoo", known=revealed(truth))
    assert np.mean(model.predict(values) + 1 == truth) > 0.98


def test_the_archive_is_exposed():
    image, truth = slabs(noise=30)
    model = fit(image.ravel(), "semi-mrimoo", "auto", known=revealed(truth).ravel(), steps=10)
    archive = model.details["archive"]
    assert len({row["n_clusters"] for row in archive}) > 1
    assert_none_dominates([(-row["sym"], -row["i_index"], row["minkowski"]) for row in archive])
    (chosen,) = (row for row in archive if row["chosen"])
    assert chosen["minkowski"] == min(row["minkowski"] for row in archive)
    assert_array_equal(chosen["centres"], model.centres)


def test_examples_only_choose_from_the_archive_of_mcmoclust():
    points, truth = blobs(3, 600)
    known = revealed(np.array([1, 1, 2])[truth])
    plain, shown = (
        fit(points, "mcmoclust", "auto", known=each, steps=10).details["archive"]
        for each in (None, known)
    )
    assert [(row["sym"], row["xie_beni"]) for row in plain] == [
        (row["sym"], row["xie_beni"]) for row in shown
    ]
    assert min(plain, key=lambda row: row["xie_beni"])["chosen"]


def test_the_best_fitness_rises_and_never_falls():
    points = np.random.default_rng(0).gamma(2, size=(400, 2))
    fitness = fit(points, "fuzzy-vgaps").details["fitness"]
    assert len(fitness) == 16
    assert (np.diff(fitness) >= 0).all()
    assert fitness[-1] > fitness[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_thin_tail_does_not_draw_a_centre_from_the_tissues(seed):
    """As on T1 with PD, where a few voxels of CSF lie far from the rest."""
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [150, 350, 500])
    points = np.array([[48, 220], [100, 195], [135, 168]])[classes] + rng.normal(0, 5, (1000, 2))
    points[:40] = np.linspace([48, 220], [10, 130], 40)
    labels = fit(points, "fuzzy-vgaps", 3, rng=seed).predict(points)
    assert np.mean(labels == classes) > 0.99


def test_as_published_the_examples_do_not_set_the_number_of_clusters():
    points, truth = blobs(count=3000)
    # Five classes are painted on three blobs: two of them are single points.
    known = revealed(truth + 1)
    known[:2] = 4, 5
    assert len(fit(points, "semi-mrimoo", known=known, steps=3).centres) == 5
    assert len(fit(points, "semi-mrimoo", known=known, steps=3, as_published=True).centres) == 3
