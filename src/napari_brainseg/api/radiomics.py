"""Radiomics: IBSI's features for every region and contrast."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import pandas as pd

from napari_brainseg.api.brain_mask import brain_mask
from napari_brainseg.api.preparation import mask_on
from napari_brainseg.api.read import as_scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import check_kind
from napari_brainseg.core.options import Option, options_of
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.radiomics import Settings, radiomics_rows
from napari_brainseg.measures.renumbering import renumbered


@one_blas_thread()
def radiomics(
    labels: Any,
    scan: Any,
    *,
    kind: str | None = None,
    numbering: str | Mapping[Any, Any] | None = None,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    voxel_mm: Annotated[
        float, Option("The side of the voxels to resample to, in mm.", least=0.1, most=10)
    ] = 1.0,
    bins: Annotated[int, Option("The number of grey levels in a region.", least=2, most=256)] = 32,
    normalise: Annotated[bool, Option("Put each contrast on the scale of its brain.")] = True,
) -> pd.DataFrame:
    """Compute IBSI's features of shape, intensity and texture for each region and contrast.

    This needs the extra ``napari-brainseg[radiomics]``, which installs MIRP.

    Parameters
    ----------
    labels : Result, path, array or napari layer
    scan : Scan, path, array or napari layer
        Its `maps` get rows too.
    kind : str, optional
        By default what the labels say they are, or else a tumour.
    numbering : str or mapping, optional
        As in `evaluate`.
    mask : Result, path, array or napari layer, optional
        The brain, to normalise by. By default it is found.
    spacing : sequence of float, optional
        The voxel size in mm, for arrays and pictures.
    voxel_mm : float
        Images and regions are resampled linearly to cubes of this side.
    bins : int
        Each region's range of intensities is divided into this many grey levels.
    normalise : bool
        Whether each contrast is scaled to a mean of 300 and an SD of 100 in the brain, outside
        any tumour or lesions. Maps always keep their values.

    Returns
    -------
    DataFrame
        One row per region and contrast or map, with any `doubts`. An empty region's features are
        NaN. Its ``attrs`` hold the ``settings``, and the names of the ``features`` in words.

    Examples
    --------
    >>> scan, truth = bs.sample(spacing=4)
    >>> flair = bs.read(flair=scan.images["flair"], spacing=(4, 4, 4))
    >>> table = bs.radiomics(truth.labels > 0, flair, voxel_mm=4)
    >>> table.loc[0, ["region", "contrast"]].tolist(), bool(table.stat_mean[0] > 300)
    (['whole', 'flair'], True)
    """
    settings = settings_of({"voxel_mm": voxel_mm, "bins": bins, "normalise": normalise})
    record, asked = settings.as_record(), check_kind(kind)
    scan = as_scan(scan, spacing=spacing)
    if scan.legend:
        raise InputError(f"{scan.name!r} holds labels, not a scan. Give the labels, then the scan.")
    labelling = Labelling.on(labels, scan.grid).numbered(numbering)
    labelling = renumbered(labelling, asked, scan.images)
    brain = None
    if settings.normalise:
        brain = mask_on(scan.grid, brain_mask(scan, insist=True) if mask is None else mask)
    rows, titles = radiomics_rows(labelling, scan, brain, settings)
    frame = pd.DataFrame(rows)
    frame.attrs = {"settings": record, "features": titles}
    return frame


def settings_of(given: Mapping[str, Any]) -> Settings:
    """Any of the settings of `radiomics`, checked, with the defaults for the rest."""
    declared = options_of(radiomics)
    if strange := [name for name in given if name not in declared]:
        raise InputError(
            f"Radiomics has no setting {strange[0]!r}. Its settings are {', '.join(declared)}."
        )
    return Settings(
        **{name: each.check(given.get(name, each.default)) for name, each in declared.items()}
    )
