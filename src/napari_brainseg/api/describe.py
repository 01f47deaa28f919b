"""The lesion table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from napari_brainseg.api.preparation import prepare
from napari_brainseg.api.read import as_scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import check_kind, parse_numbering
from napari_brainseg.measures.criteria import PLANES, check_choice
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesions import Description, describe_lesions

if TYPE_CHECKING:
    import pandas as pd


def describe(
    labels: Any,
    scan: Any = None,
    *,
    kind: str | None = None,
    numbering: str | Mapping[Any, Any] | None = None,
    spacing: Sequence[float] | None = None,
    nodules: bool = False,
    plane: str = "axial",
    atlas: Any = None,
    by_region: bool = False,
) -> "pd.DataFrame":
    """Say how large each lesion is, by volume and by RANO's diameters, and where it lies.

    Parameters
    ----------
    labels : Result, path, array or napari layer
        Automatic, corrected, or another tool's.
    scan : Scan, path, array or napari layer, optional
        Without it there are only sizes.
    kind : {"tumour", "lesions"}, optional
        By default what the labels say they are, or else a tumour.
    numbering : str or mapping, optional
        As in `evaluate`.
    spacing : sequence of float, optional
        The voxel size in mm, for arrays and pictures.
    nodules : bool
        Give one row per enhancing nodule or rim instead, as RANO counts a tumour's lesions.
    plane : {"axial", "best"}
        Measure each nodule in the axial plane, or in that of the three where it is largest.
    atlas : path, list of paths or napari layer, optional
        Regions in ICBM152 space, such as tracts: one image of labels, or one mask or probability
        map for each region. Each lesion gains the regions that it overlaps, and the nearest other.
    by_region : bool
        Give one row for each lesion and region of the `atlas` instead, with overlap and distance.

    Returns
    -------
    DataFrame
        One row per lesion, largest first, with the ids of `Result.lesions`. Its ``attrs`` hold
        the ``notes``, and ``midline_shift_mm`` even if there is no row.

    References
    ----------
    RANO's size criteria, as summarised in Neuro-Oncology Advances 5:vdad118, Table 1,
    https://pmc.ncbi.nlm.nih.gov/articles/PMC10584081/table/T1.

    Examples
    --------
    >>> scan, truth = bs.sample(spacing=2)
    >>> bs.describe(truth, scan).loc[0, ["lesion", "lesions"]].tolist()
    [1, 1]
    """
    if by_region and (atlas is None or nodules):
        raise InputError("by_region lists an atlas's regions. Give an atlas, and not nodules.")
    found = description_of(
        labels, scan, kind=kind, numbering=numbering, spacing=spacing, plane=plane, atlas=atlas
    )
    if by_region:
        return found.atlas_table()
    return found.nodule_table() if nodules else found.table()


def description_of(
    labels: Any,
    scan: Any,
    *,
    kind: str | None = None,
    numbering: str | Mapping[Any, Any] | None = None,
    spacing: Sequence[float] | None = None,
    plane: str = "axial",
    atlas: Any = None,
) -> Description:
    """As `describe`, with all that a report or a layer draws."""
    check_choice("plane", plane, PLANES)
    asked, stated = check_kind(kind), parse_numbering(numbering)
    if scan is None and atlas is not None:
        raise InputError("An atlas is placed by way of the scan. Give the scan too.")
    if scan is None:
        return describe_lesions(Labelling.of(labels, spacing), asked, stated, None, plane)
    scan = as_scan(scan, spacing=spacing)
    if scan.legend:
        raise InputError(f"{scan.name!r} holds labels, not a scan. Give the labels, then the scan.")
    head = prepare(scan).head
    found = describe_lesions(Labelling.on(labels, scan.grid), asked, stated, head, plane)
    if atlas is not None:
        from napari_brainseg.files.scans.atlases import read_atlas
        from napari_brainseg.measures.atlas_overlap import with_atlas

        found = with_atlas(found, head, read_atlas(atlas))
    return replace(found, notes=(*found.notes, *scan.doubts))
