"""Archived multi-objective simulated annealing (Bandyopadhyay et al. 2008).

Every objective is minimised.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from scipy.special import expit

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.evaluate.validity import TINY, Points
from napari_brainseg.core.progress import announce

COOLING, LAST_TEMPERATURE = 0.8, 0.001  # not tuned
MOST_MEMBERS, MEMBERS_AFTER_CUT = 40, 20  # the archive's soft and hard limits; not tuned


class Member(NamedTuple):
    """A solution and its objectives."""

    solution: Points
    costs: Points


def dominates(first: Points, second: Points) -> Mask:
    """Whether `first` is nowhere worse and somewhere better. Either may be several rows."""
    return np.asarray((first <= second).all(axis=-1) & (first < second).any(axis=-1))


def domination(first: Points, second: Points, ranges: Points) -> Points:
    """The amount of domination: the product of the relative gaps, where objectives differ."""
    gaps = np.abs(first - second) / np.maximum(ranges, TINY)
    return np.prod(gaps, axis=-1, where=first != second)


def acceptance(amount: float, temperature: float) -> float:
    """The probability of moving to a solution that is dominated by `amount`."""
    # The paper multiplies by the temperature, which would accept more bad moves as it cools.
    return float(expit(-amount / temperature))


class Archive:
    """Solutions of which none dominates or repeats another."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.members: list[Member] = []
        for member in members:
            self.offer(member)

    @property
    def costs(self) -> Points:
        """The members' objectives, as rows."""
        return np.array([member.costs for member in self.members])

    def offer(self, new: Member) -> None:
        """Add `new` unless a member is as good everywhere, and drop those that it dominates."""
        if self.members:
            costs = self.costs
            if (costs <= new.costs).all(axis=1).any():
                return
            self._keep(np.flatnonzero(~dominates(new.costs, costs)))
        self.members.append(new)
        if len(self.members) > MOST_MEMBERS:
            self._thin_out()

    def _thin_out(self) -> None:
        """Keep one medoid from each group of similar members, and each objective's best."""
        costs = self.costs
        scaled = costs / np.maximum(np.ptp(costs, axis=0), TINY)
        groups = fcluster(linkage(scaled, "single"), MEMBERS_AFTER_CUT, "maxclust")
        kept = set(costs.argmin(axis=0))
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            # Both of a pair are medoids; rounding must not choose between them.
            kept.add(rows[cdist(scaled[rows], scaled[rows]).sum(axis=1).round(9).argmin()])
        self._keep(sorted(kept))

    def _keep(self, rows: Iterable[int]) -> None:
        self.members = [self.members[row] for row in rows]


def anneal(
    archive: Archive,
    neighbour: Callable[[Points], Member | None],
    steps: int,
    rng: np.random.Generator,
) -> None:
    """Improve `archive`, with `steps` moves at each temperature.

    `neighbour` mutates and scores a solution, and gives None if the result is not allowed.
    """
    current = archive.members[rng.integers(len(archive.members))]
    for temperature in _temperatures():
        announce("Annealing")
        for _ in range(steps):
            if (new := neighbour(current.solution)) is not None:
                current = advance(archive, current, new, temperature, rng.random())


def advance(
    archive: Archive, current: Member, new: Member, temperature: float, draw: float
) -> Member:
    """The next current solution, given a uniform random `draw`. A good `new` is archived."""
    costs = archive.costs
    ranges = np.ptp(np.vstack([costs, current.costs, new.costs]), axis=0)
    dominating = np.flatnonzero(dominates(costs, new.costs))
    amounts = domination(costs[dominating], new.costs, ranges)
    if dominates(current.costs, new.costs):
        amounts = np.append(amounts, domination(current.costs, new.costs, ranges))
    elif not len(dominating):
        archive.offer(new)
        return new
    elif dominates(new.costs, current.costs):
        return archive.members[dominating[amounts.argmin()]] if draw < expit(amounts.min()) else new
    return new if draw < acceptance(amounts.mean(), temperature) else current


def _temperatures() -> Iterator[float]:
    temperature = 1.0
    while temperature > LAST_TEMPERATURE:
        yield temperature
        temperature *= COOLING
