"""Scoring labels against a truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_brainseg.api.preparation import mask_on
from napari_brainseg.api.result import Result
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.arrangement import swapped
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.evaluate.regions import (
    AGREEMENT,
    check_kind,
    how_to_state,
    is_usual,
    kind_named,
)
from napari_brainseg.core.evaluate.scoring import Pairing, pair_up
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce
from napari_brainseg.files.formats import outline_format
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.files.scans.sources import is_path
from napari_brainseg.measures.labelling import Labelling, box_around
from napari_brainseg.render.origin import cautions_on

if TYPE_CHECKING:
    import pandas as pd

_TOLERANCE = Option(
    "The tolerance of the surface Dice, in mm.", 0, most=100, name="tolerance", kind=float
)


def evaluate(
    labels: Any,
    truth: Any,
    *,
    kind: str | None = None,
    numbering: Mapping[Any, Any] | str | None = None,
    truth_labels: Mapping[Any, Any] | str | None = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    tolerance: float | None = None,
) -> "pd.DataFrame":
    """Score labels against a truth.

    Parameters
    ----------
    labels, truth : Result, path, array or napari layer
        They are compared in world space, and must lie on the same voxels.
    kind : {"tumour", "tissue", "lesions", "clusters", "mask"}, optional
        How to read the labels. Results and our label files know their own; others go by number.
        For clusters, it says what the truth shows.
    numbering, truth_labels : mapping or str, optional
        What the values of the labels and of the truth mean, if they have no names and are not ours
        or BraTS's: ``{1: "oedema", 2: "core"}``, ``"1=oedema,2=core,3=enhancing,4=cavity"``,
        ``{1: 2, 2: 1}``, ``"decathlon"``, ``"brats2024"`` or ``"freesurfer"``.
    mask : Result, path, array or napari layer, optional
        Score only the voxels inside this mask.
    spacing : sequence of float, optional
        The voxel size in mm, for arrays and pictures.
    tolerance : float, optional
        How many mm apart two surfaces may lie in a surface Dice. By default as in BraTS's
        package: half the voxel's shortest side for a region, and the whole side for a lesion.

    Returns
    -------
    DataFrame
        One row per region, `foreground` first: overlap scores, HD95, both volumes, the
        `outcome`, the values that made the region on each side, the counts, the surface Dice
        and BraTS's lesion-wise scores. Columns end in ``_px`` if no voxel size is known.

    Notes
    -----
    ``minkowski`` is √(pairs of voxels that only one side joins / pairs that the truth joins).

    The ``lesionwise_`` means are those of BraTS-evaluation's ``mets`` report, and the ``matched_``
    means those of its ``seg`` report. That package applies a file's voxel sizes in reverse order,
    so its distances differ unless voxels are cubes of 1 mm. Unlike the scripts of BraTS 2023,
    neither it nor this function joins nearby true lesions.

    In a cohort whose truths mix 3 and 4, a truth's 4 is read as enhancing only if it is bright in
    the scan. The other cases are scored once `truth_labels` is stated.

    References
    ----------
    The lesion-wise scores are those of BraTS-evaluation 0.0.10,
    https://github.com/BraTS/BraTS_evaluation.

    Examples
    --------
    >>> _, truth = bs.sample(spacing=4)
    >>> without_oedema = truth.labels * (truth.labels != 2)
    >>> scores = bs.evaluate(without_oedema, truth, kind="tumour").set_index("region")
    >>> scores.loc[["whole", "core"], "dice"].eq(1).tolist()
    [False, True]
    """
    import pandas as pd

    tolerance = _TOLERANCE.check(tolerance)
    labelling, pairing, _ = _paired(labels, truth, kind, numbering, truth_labels, mask, spacing)
    rows = []
    for region, scores in pairing.scores(labelling.steps, tolerance).items():
        found, true = ("+".join(map(str, values)) for values in pairing.regions[region])
        true_size = labelling.extent(scores["tp"] + scores["fn"])
        row: dict[str, Any] = {"region": region}
        for column, value in scores.items():
            row[f"{column}_{labelling.unit}" if column.endswith("hd95") else column] = value
            if column != "hd95":
                continue
            row |= labelling.extent(scores["tp"] + scores["fp"])
            row |= {f"truth_{name}": size for name, size in true_size.items()}
            row |= {"outcome": scores["outcome"], "labels": found, "truth_labels": true}
        rows.append(row)
    return pd.DataFrame(rows).assign(**cautions_on(labels, truth))


def agreement(labels: Any, truth: Any, **options: Any) -> Result:
    """Map where labels and truth agree: 1 hit, 2 miss, 3 false alarm. A tumour counts as a whole.

    It takes the arguments of `evaluate`.
    """
    labelling, pairing, box = _paired(labels, truth, **options)
    drawn = np.zeros(labelling.grid.shape, dtype=np.uint8)
    labelling.flat(drawn)[box] = pairing.agreement()
    return Result(drawn, labelling.grid, "mask", AGREEMENT, name="agreement")


def _paired(
    labels: Any,
    truth: Any,
    kind: str | None = None,
    numbering: Any = None,
    truth_labels: Any = None,
    mask: Any = None,
    spacing: Any = None,
) -> tuple[Labelling, Pairing, tuple[slice, ...]]:
    announce("Comparing with the truth")
    asked = check_kind(kind)
    labelling, true = _on_one_grid(labels, truth, spacing)
    labelling, true = labelling.numbered(numbering), true.numbered(truth_labels)
    grid, total = labelling.grid, labelling.labels.size
    clustered = "clusters" in (asked, labelling.kind)
    # The first that is known says what the truth shows. Labels of no kind otherwise go by number.
    renumbered = clustered or not is_usual(true.kind, true.known(true.kind))
    kinds = (asked, labelling.kind, kind_named(true.stated), true.kind if renumbered else None)
    shown = next((each for each in kinds if each not in (None, "clusters")), None)
    if shown in ("tumour", "lesions"):
        true.check_size()
    read_as = "clusters" if clustered else shown
    meanings, stated = labelling.checked(read_as), true.checked(shown)

    sides = [labelling.labels, true.labels]
    if (inside := mask_on(grid, mask)) is not None:
        sides, total = [side * grid.from_core(inside) for side in sides], int(inside.sum())
    sides = [labelling.flat(side) for side in sides]
    box = box_around(*sides)
    ours, theirs = (side[box] for side in sides)
    if read_as in (None, "clusters"):  # Only the values that are scored get a row.
        meanings = labelling.meanings(read_as, values_in(ours))
    if shown in (None, "taught"):
        stated = dict(true.stated)
    assumed = [] if clustered else [side for side in (labelling, true) if not side.known(shown)]
    if assumed and (fault := swapped(ours, theirs, shown, meanings, stated)):
        raise InputError(
            f"The labels and the truth are not numbered alike: {fault}. "
            + " Or: ".join(how_to_state(side.role) for side in assumed)
        )
    pairing = pair_up(
        ours, theirs, meanings, kind=shown, clustered=clustered, stated=stated, total=total
    )
    return labelling, pairing, box


def _on_one_grid(labels: Any, truth: Any, spacing: Any) -> tuple[Labelling, Labelling]:
    """Both sides on the labels' grid, or on the truth's if the labels are only contours."""
    contours = [is_path(side) and outline_format(side) == "rtstruct" for side in (labels, truth)]
    if contours == [True, False] and (grid := Labelling.of(truth, spacing).grid).oriented:
        labelling = Labelling.on(labels, grid)
    else:
        labelling = Labelling.of(labels, spacing)
    opened = open_labels(truth, "truth", like=labelling.grid)
    if labelling.grid.cropped and opened.grid.oriented and labelling.labels.ndim == 3:
        whole, grid = labelling.grid.padded(labelling.labels, opened.grid)
        labelling = replace(labelling, labels=whole, grid=grid)
    placed, legend = labels_on(truth, labelling.grid, "truth", opened), opened.legend
    grid = labelling.grid.sized_like(opened.grid)
    true = Labelling(placed, grid, legend.kind, legend.names, role="truth")
    return replace(labelling, grid=grid), true
