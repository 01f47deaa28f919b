"""Voxel-wise rank tests of lesions against groups or a score, corrected by permutation.

The family-wise error is controlled by the largest statistic of each shuffle (Nichols and Holmes
2002). A block of voxels meets every shuffle in one matrix product, so memory does not grow with
the number of voxels.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.progress import announce

# Many shuffles tie with the observed statistic, and rounding must not put them below it.
_TIE = 1e-4


def rank_tests(
    blocks: Iterable[Mask], design: NDArray[Any], *, permutations: int, rng: int = 0
) -> tuple[Image, Image]:
    """Test each voxel for a relation between having a lesion there and the `design`.

    Parameters
    ----------
    blocks : iterable of (n_subjects, n_voxels) ndarray of bool
        The lesions, a few voxels at a time. Each voxel has subjects with and without one.
    design : (n_subjects, k) ndarray
        A score's ranks, or an indicator of each group but the first.
    permutations : int
    rng : int

    Returns
    -------
    z : (n_voxels,) ndarray
        For ranks, that of Wilcoxon's rank-sum test. For groups, the root of Pearson's chi-squared
        times (n - 1) / n. With one column it has the sign of the correlation.
    p : (n_voxels,) ndarray
        Two-sided, and corrected for all the voxels.
    """
    count, columns = design.shape
    basis, scales = np.linalg.qr(design - design.mean(axis=0))
    basis = (basis * np.sign(np.diag(scales))).astype(np.float32)
    generator = np.random.default_rng(rng)
    # The first order is the observed one, which counts as a shuffle.
    shuffled = np.empty((columns, permutations + 1, count), np.float32)
    for number in range(permutations + 1):
        shuffled[:, number] = basis[generator.permutation(count) if number else slice(None)].T

    largest, found = np.zeros(permutations + 1, np.float32), [np.zeros(0, np.float32)]
    for block in blocks:
        announce("Shuffling the subjects")
        share = block.mean(axis=0)
        scaled = block * np.sqrt((count - 1) / (count * share * (1 - share))).astype(np.float32)
        z = shuffled[0] @ scaled
        for more in shuffled[1:]:
            z = np.hypot(z, more @ scaled)
        found.append(z[0].copy())
        largest = np.maximum.reduce([largest, z.max(axis=1), -z.min(axis=1)])
    z = np.concatenate(found)
    below = np.searchsorted(np.sort(largest), np.abs(z) * (1 - _TIE))
    return z, ((len(largest) - below) / len(largest)).astype(np.float32)
