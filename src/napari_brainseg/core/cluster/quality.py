"""Validity indices of a finished clustering, however many voxels it has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.cluster.model import as_rows
from napari_brainseg.core.cluster.summary import SYMMETRY_SIZE, Scaling, evenly_ranked
from napari_brainseg.core.evaluate.validity import Symmetry, cluster_means, i_index, xie_beni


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
