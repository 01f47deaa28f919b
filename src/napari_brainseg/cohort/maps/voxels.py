"""Counting and testing the subjects' lesions, with one subject's image in memory at a time."""

from collections.abc import Iterator, Sequence
from io import RawIOBase
from math import ceil
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.cohort.batch.in_template import MOVED_LABELS
from napari_brainseg.cohort.maps.selection import Design, MapCase
from napari_brainseg.core.anatomy import atlas
from napari_brainseg.core.arrays import Box, Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import regions_of
from napari_brainseg.core.evaluate.voxelwise import rank_tests
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.deformation import AFFINE, SHAPE
from napari_brainseg.measures.labelling import Labelling

ALPHA = 0.05
# A voxel is tested if so many subjects have a lesion there, and so many have none. Rarer ones
# cannot reach significance in a rank test, or only add to the correction. Set by hand.
_FEWEST_SUBJECTS, _LEAST_SHARE = 3, 0.05
_BLOCK_BYTES = 256  # of each subject, at a bit to a voxel
_CLUSTER_COLUMNS = ("cluster", "volume_ml", "peak_z", "p", "mni_x", "mni_y", "mni_z", "lobe")


class Tests(NamedTuple):
    """Maps on the template's grid. An untested voxel has a `z` of 0 and a `p` of 1."""

    z: Image
    p: Image
    tested: int
    fewest: int
    group_shares: dict[str, Image]


def region_in_template(folder: Path, region: str | None) -> tuple[Box, Mask]:
    """A box around a placed case's labels, and in it the region: by default all of them."""
    moved = Labelling.of(folder / MOVED_LABELS)
    labels = moved.labels[box := bounding_box(moved.labels, 0, moved.grid.spacing)]
    regions = regions_of(moved.kind, moved.meanings(moved.kind, values_in(labels)))
    if (values := regions.get(region or "foreground")) is None:
        raise InputError(f"Its labels have no region {region!r}, only {', '.join(regions)}.")
    return box, select(labels, values)


def count_lesions(
    cases: Sequence[MapCase], output: Path, region: str | None
) -> tuple[NDArray[np.int32], int]:
    """The number of subjects with the region at each voxel, and of those that have it nowhere."""
    counts, empty = np.zeros(SHAPE, np.int32, order="F"), 0  # NIfTI's order
    for number, case in enumerate(cases, 1):
        announce(f"Counting {number} of {len(cases)}")
        try:
            box, mask = region_in_template(output / case.entry.folder, region)
        except InputError as error:
            case.leave_out(str(error))
        else:
            counts[box] += mask
            empty += not mask.any()
    return counts, empty


def compare_lesions(
    cases: Sequence[MapCase],
    output: Path,
    region: str | None,
    counts: NDArray[np.int32],
    design: Design,
    **shuffling: int,
) -> Tests:
    """Test each voxel that has enough subjects. `shuffling` is as for `rank_tests`."""
    fewest = max(_FEWEST_SUBJECTS, ceil(_LEAST_SHARE * len(cases)))
    tested = np.flatnonzero(((fewest <= counts) & (counts <= len(cases) - fewest)).T)
    shares = {name: np.zeros_like(counts, np.float32) for name in design.groups}
    columns = np.full_like(counts, len(tested))  # Untested voxels share one past the last.
    columns.T.put(tested, np.arange(len(tested)))
    with TemporaryFile(dir=output, buffering=0) as bits:
        for row, case in enumerate(cases):
            announce(f"Reading {row + 1} of {len(cases)}")
            box, mask = region_in_template(output / case.entry.folder, region)
            lesioned = np.zeros(len(tested) + 1, bool)
            lesioned[columns[box][mask]] = True
            np.packbits(lesioned[:-1]).tofile(bits)
            for name in (name for name, members in design.groups.items() if members[row]):
                shares[name][box] += mask
        found = rank_tests(_blocks(bits, len(cases), len(tested)), design.matrix, **shuffling)
    z, p = np.zeros_like(counts, np.float32), np.ones_like(counts, np.float32)
    z.T.put(tested, found[0])
    p.T.put(tested, found[1])
    for name, members in design.groups.items():
        shares[name] /= members.sum()
    return Tests(z, p, len(tested), fewest, shares)


def _blocks(bits: RawIOBase, subjects: int, voxels: int) -> Iterator[Mask]:
    """A few voxels of every subject, from a file of one row of bits for each."""
    width = ceil(voxels / 8)
    for start in range(0, width, _BLOCK_BYTES):
        packed = np.empty((subjects, min(_BLOCK_BYTES, width - start)), np.uint8)
        for subject, row in enumerate(packed):
            bits.seek(subject * width + start)
            bits.readinto(row.data)
        yield np.unpackbits(packed, axis=1)[:, : voxels - 8 * start].view(bool)


def significant(z: Image, p: Image) -> Image:
    """`z` where it is significant, and 0 elsewhere."""
    return np.where(p <= np.float32(ALPHA), z, np.float32(0))


def clusters_of(tests: Tests) -> pd.DataFrame:
    """Each connected piece of the significant voxels of one sign, the largest first."""
    rows: list[dict[str, Any]] = []
    kept = significant(tests.z, tests.p)
    for mask in filter(np.any, (kept > 0, kept < 0)):
        pieces = ndi.label(mask, np.ones((3, 3, 3)))[0]
        for number, box in enumerate(ndi.find_objects(pieces), 1):
            strength = np.abs(kept[box]) * (pieces[box] == number)
            # Many voxels have the same subjects, so the peak is the most central of those that tie.
            ties = np.argwhere(strength == strength.max())
            middle = ties[np.square(ties - ties.mean(axis=0)).sum(axis=1).argmin()]
            peak = tuple(middle + np.array([side.start for side in box]))
            x, y, z = apply_affine(AFFINE, peak)
            row = {"volume_ml": np.count_nonzero(strength) / 1000, "peak_z": tests.z[peak]}
            row |= {"p": tests.p[peak], "mni_x": x, "mni_y": y, "mni_z": z}
            row |= {"lobe": atlas.LOBES[int(atlas.lobes_at(x, y, z)) - 1]}
            rows.append(row | {f"share_{name}": x[peak] for name, x in tests.group_shares.items()})
    rows.sort(key=lambda row: -row["volume_ml"])
    columns = [*_CLUSTER_COLUMNS, *(f"share_{name}" for name in tests.group_shares)]
    return pd.DataFrame([row | {"cluster": n} for n, row in enumerate(rows, 1)], columns=columns)
