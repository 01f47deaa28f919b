"""Measuring labels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from napari_brainseg.api.preparation import mask_on
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import Result
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import check_kind
from napari_brainseg.measures.labelling import Labelling

if TYPE_CHECKING:
    import pandas as pd


def measure(
    labels: Any,
    scan: Any = None,
    *,
    kind: str | None = None,
    numbering: str | Mapping[Any, Any] | None = None,
    contrast: str | None = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> "pd.DataFrame":
    """Measure the size and place of each region and, given the scan, its texture.

    Parameters
    ----------
    labels : Result, path, array or napari layer
    scan : Scan, path, array or napari layer, optional
        Adds each contrast's mean and the 22 texture features; for clusters and tissues also MSE,
        PSNR and the validity indices. Each of its `maps` adds a mean, a median and a coverage.
    kind, numbering : optional
        As in `evaluate`.
    contrast : str, optional
        The contrast whose texture, MSE and PSNR are taken. By default the scan's first.
    mask : Result, path, array or napari layer, optional
        The brain, for `percent_of_brain`.
    spacing : sequence of float, optional
        The voxel size in mm, for arrays and pictures.
    channel_axis : int, optional
        The axis of contrasts, if the scan is an array.

    Returns
    -------
    DataFrame
        One row per region, `foreground` first. Lesions also get a row each, largest first.
        Tissues in a volume also get partial volumes, and the intracranial, normalised brain,
        hemisphere, lobe and ventricle volumes, with NaN for any that the scan cannot give. These
        need the scan, unless `labels` is the result itself.

    Notes
    -----
    **Texture.** A region's intensities are clipped to their 1st and 99th percentiles, mapped to
    0 to 1, and cut into 8 levels. Face neighbours along every axis make one symmetric
    co-occurrence matrix. Logarithms are natural. ``homogeneity`` weights by 1 / (1 + (i − j)²),
    and ``inverse_difference`` by 1 / (1 + |i − j|).

    **Quality of a partition.** ``mse`` compares each voxel with its cluster's mean, on a scale of
    0 to 255, and ``psnr_db`` is 10 log₁₀(255² / MSE). For K clusters whose centres lie from d to
    D apart, and n points x with their centres c, ``xie_beni`` is Σ‖x − c‖² / (n d²), and
    ``i_index`` is (D Σ‖x − mean‖ / (K Σ‖x − c‖))². ``sym`` is D / (K Σp), where p is ‖x − c‖
    times the mean distance from 2c − x to its two nearest points. Up to ten outlying voxels are
    left out of all five.

    **Tissues.** Whole-brain volumes need all but about 1% of the brain in view. If a quarter of
    the labels disagree with the scan's intensities, there is only ``volume_ml``, which then counts
    the labelled voxels.

    Examples
    --------
    >>> scan, _ = bs.sample(spacing=2)
    >>> table = bs.measure(bs.segment(scan, "tissue")).set_index("region")
    >>> grey = table.loc["grey"]
    >>> bool(grey.partial_volume_ml < grey.brain_ml < grey.intracranial_ml)
    True
    """
    import pandas as pd

    from napari_brainseg.measures.columns import region_rows

    asked = check_kind(kind)
    if scan is None:
        labelling = Labelling.of(labels, spacing)
    else:
        scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
        labelling = Labelling.on(labels, scan.grid)
    grid = labelling.grid if scan is None else scan.grid
    brain = mask_on(grid, mask)
    labelling = labelling.numbered(numbering)
    read_as, volumes = asked or labelling.kind, None
    labelling.checked(read_as, scan.images if scan else None)
    if read_as == "tissue" and not grid.slice_shape:
        from napari_brainseg.api.input_checks import checked
        from napari_brainseg.measures.tissue_volumes import TissueVolumes

        # Sizes and texture need no brain, so an image that fits no tissues still gets them.
        with suppress(InputError):
            if scan is not None:
                volumes = TissueVolumes.in_head(labelling, checked(scan, insist=True).head)
            elif isinstance(labels, Result):
                volumes = TissueVolumes.of_result(labelling, labels)
    rows = region_rows(labelling, read_as, scan, contrast, brain, volumes)
    return pd.DataFrame(rows).astype({"label": "Int64"})
