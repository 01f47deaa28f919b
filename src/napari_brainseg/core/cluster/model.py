"""A fitted clustering, which labels any number of points, and its validity indices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.cluster.problem import Clusters
from napari_brainseg.core.cluster.summary import SYMMETRY_SIZE, Scaling, evenly_ranked
from napari_brainseg.core.evaluate.validity import (
    Points,
    Symmetry,
    cluster_means,
    i_index,
    xie_beni,
)
from napari_brainseg.core.progress import announce

CHUNK = 2**15  # points at a time, which stay in the processor's cache
FURTHEST = 1e6  # from much further out, rounding puts every centre at the same distance
# The search for thresholds: so many probes at first, then rounds that each cut a gap into parts.
PROBES, ROUNDS, PARTS = 2048, 4, 128


@dataclass(frozen=True, eq=False)
class ClusterModel:
    """What `fit` returns. Clusters count from 0, by rising centre in the first channel.

    Attributes
    ----------
    notes : tuple of str
        What was assumed, and any problem with the fit.
    """

    _clusters: Clusters
    _scaling: Scaling
    notes: tuple[str, ...] = ()

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.lexsort(self._clusters.centres.T[::-1])

    @cached_property
    def centres(self) -> Points:
        """The (k, D) centres, in input units."""
        return self._scaling.undo(self._clusters.centres[self._order])

    @property
    def soft(self) -> bool:
        """Whether there are memberships."""
        return self._clusters.memberships is not None

    @property
    def details(self) -> dict[str, Any]:
        """The centres, and the method's own diagnostics."""
        details = {"centres": self.centres, **self._in_input_units(self._clusters.details)}
        if "prototypes" in details:
            details["unit_clusters"] = self.predict(details["prototypes"])
        return details

    def predict(self, points: NDArray[Any]) -> NDArray[np.uint8]:
        """The cluster of each of the finite (n, D) points."""
        points = as_rows(points)
        if points.shape[1] == 1 and len(points) > CHUNK:
            return self._by_thresholds(points[:, 0])
        rank = np.argsort(self._order).astype(np.uint8)
        labels = np.empty(len(points), np.uint8)
        for part in _chunks(len(points)):
            labels[part] = rank.take(self._clusters.assign(self._scaled(points[part])))
        return labels

    def memberships(self, points: NDArray[Any]) -> Image | None:
        """The (k, n) memberships of the finite (n, D) points, or None for a hard method."""
        if (soft := self._clusters.memberships) is None:
            return None
        points = as_rows(points)
        shares = np.empty((len(self._order), len(points)), np.float32)
        for part in _chunks(len(points)):
            shares[:, part] = soft(self._scaled(points[part]))[self._order]
        return shares

    def _scaled(self, points: NDArray[Any]) -> Points:
        reach = FURTHEST * max(1, np.abs(self._clusters.centres).max())
        scaled = self._scaling.apply(points)
        return scaled.clip(-reach, reach, out=scaled)

    def _by_thresholds(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """On one channel any rule is a few thresholds, which are far quicker to apply."""
        first, thresholds, steps = self._thresholds(float(values.min()), float(values.max()))
        if values.dtype == np.float32:
            # The float32 at or just below each threshold splits the values at the same place.
            near = thresholds.astype(np.float32)
            thresholds = np.where(near > thresholds, np.nextafter(near, -np.inf), near)
        labels = np.full(len(values), first, np.uint8)
        for part in _chunks(len(values), 8 * CHUNK):
            for threshold, step in zip(thresholds, steps, strict=True):
                labels[part] += (values[part] > threshold).view(np.uint8) * step
        return labels

    def _thresholds(self, low: float, high: float) -> tuple[int, NDArray[Any], NDArray[np.uint8]]:
        """The label at `low`, the values above which it changes, and by how much (modulo 256)."""
        usual = self._scaling.undo(np.linspace(-1, 2, PROBES)[:, None]).ravel()
        probes = np.unique(np.clip([low, high, *self.centres.ravel(), *usual], low, high))
        for _ in range(ROUNDS):
            gaps = np.flatnonzero(np.diff(self.predict(probes)))
            finer = np.linspace(
                probes[gaps], probes[gaps + 1], min(PARTS, CHUNK // (len(gaps) + 1))
            )
            probes = np.unique(np.append(finer, low))
        labels = self.predict(probes)
        gaps = np.flatnonzero(np.diff(labels))
        return labels[0], probes[gaps], np.diff(labels)[gaps]

    def _in_input_units(self, details: Any) -> Any:
        if isinstance(details, list):
            return [self._in_input_units(each) for each in details]
        if not isinstance(details, Mapping):
            return details
        return {
            key: self._scaling.undo(value)
            if key in ("centres", "prototypes")
            else self._in_input_units(value)
            for key, value in details.items()
        }


def as_rows(points: NDArray[Any]) -> NDArray[Any]:
    """View (n,) values as (n, 1) points."""
    points = np.asarray(points)
    return points[:, None] if points.ndim == 1 else points


def _chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    for begin in range(0, count, size):
        if begin:
            announce("Labelling voxels")
        yield slice(begin, begin + size)


def validity_of(points: NDArray[Any], labels: Labels) -> dict[str, float]:
    """The Sym, I and Xie-Beni indices, on a scaled summary of the points.

    Parameters
    ----------
    points : (n, D) or (n,) ndarray
        Finite values.
    labels : (n,) ndarray of int
        Each point's cluster, in any numbering.

    Returns
    -------
    dict
        "sym" and "i_index", which are best high, and "xie_beni", which is best low. All are NaN
        if there is only one cluster.
    """
    # As the last channel, the labels follow their points without changing which are taken.
    rows = evenly_ranked(np.vstack([as_rows(points).T, labels]).T, SYMMETRY_SIZE)
    summary = Scaling.of(rows[:, :-1]).apply(rows[:, :-1])
    found = np.unique(rows[:, -1], return_inverse=True)[1]
    centres = cluster_means(summary, found)
    if len(np.unique(centres, axis=0)) < 2:
        return dict.fromkeys(("sym", "i_index", "xie_beni"), np.nan)
    return {
        "sym": Symmetry(summary).sym(found, centres),
        "i_index": i_index(summary, found, centres),
        "xie_beni": xie_beni(summary, found, centres),
    }
