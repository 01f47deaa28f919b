"""Scoring labels against a truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.evaluate.regions import AGREEMENT, check_kind, kind_named, parse_numbering
from napari_brainseg.core.evaluate.scoring import Pairing, pair_up
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.measures.labelling import Labelling, box_around, numbering_in
from napari_brainseg.preparation import mask_on
from napari_brainseg.report.origin import cautions_on
from napari_brainseg.result import Result

if TYPE_CHECKING:
    import pandas as pd

_TOLERANCE = Option("That of a surface Dice, in mm.", 0, most=100, name="tolerance", kind=float)


def evaluate(
    labels: Any,
    truth: Any,
    *,
    kind: str | None = None,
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
    truth_labels : mapping or str, optional
        The truth's numbering, if it is not ours or BraTS's: ``{1: "oedema", 2: "core"}``,
        ``"1=oedema,2=core,3=enhancing"``, ``{1: 2, 2: 1}`` or ``"decathlon"``.
    mask : Result, path, array or napari layer, optional
        Only the voxels inside it count.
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
    labelling, pairing, _ = _paired(labels, truth, kind, truth_labels, mask, spacing)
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
    truth_labels: Any = None,
    mask: Any = None,
    spacing: Any = None,
) -> tuple[Labelling, Pairing, tuple[slice, ...]]:
    announce("Comparing with the truth")
    asked, stated = check_kind(kind), parse_numbering(truth_labels)
    labelling = Labelling.of(labels, spacing)
    true_image = open_labels(truth, "truth", like=labelling.grid)
    if labelling.grid.cropped and true_image.grid.oriented and labelling.labels.ndim == 3:
        whole, grid = labelling.grid.padded(labelling.labels, true_image.grid)
        labelling = replace(labelling, labels=whole, grid=grid)
    grid = labelling.grid
    sides = [labelling.labels, labels_on(truth, grid, "truth", true_image)]
    labelling = replace(labelling, grid=grid.sized_like(true_image.grid))
    total = labelling.labels.size
    if (inside := mask_on(grid, mask)) is not None:
        sides, total = [side * grid.from_core(inside) for side in sides], int(inside.sum())

    clustered = "clusters" in (asked, labelling.kind)
    # The first that is known says what the truth shows.
    kinds = (
        asked,
        labelling.kind,
        kind_named(stated),
        true_image.legend.kind if clustered else None,
    )
    shown = next((each for each in kinds if each not in (None, "clusters")), None)
    stated = stated or numbering_in(true_image.legend.names, shown)
    sides = [labelling.flat(side) for side in sides]
    box = box_around(*sides)
    ours, true = (side[box] for side in sides)
    meanings = labelling.meanings("clusters" if clustered else shown, values_in(ours))
    pairing = pair_up(
        ours, true, meanings, kind=shown, clustered=clustered, stated=stated, total=total
    )
    return labelling, pairing, box
