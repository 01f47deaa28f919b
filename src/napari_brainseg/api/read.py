"""Reading scans from paths, arrays and layers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.threads import in_parallel
from napari_brainseg.files.choosing import Series
from napari_brainseg.files.scans.assembling import images_in, scan_of
from napari_brainseg.files.scans.maps import with_maps, with_maps_of
from napari_brainseg.files.scans.sources import are_dicom_files, is_path


def read(
    source: Any = None,
    *,
    flair: Any = None,
    t2: Any = None,
    t1: Any = None,
    t1ce: Any = None,
    pd: Any = None,
    maps: Mapping[str, Any] | None = None,
    series: Series | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Scan:
    """Read one slice or volume of a head, in one or more contrasts.

    Contrasts on different grids, or between which the head moved, are rigidly registered to the
    FLAIR, or else to the first in the order of the parameters. Aligned ones are left untouched.

    Parameters
    ----------
    source : path, array, napari layer, nibabel image or Scan, or a list of them
        Images whose contrast is not stated. It is taken from a header, a JSON sidecar or a name
        if possible. A path may be a DICOM study, one file of a series, or a folder of slices.
    flair, t2, t1, t1ce, pd : path, array, napari layer, nibabel image or Scan
        One image of that contrast each.
    maps : mapping of str to path, array, napari layer or nibabel image, optional
        Quantitative maps by name, such as ``{"adc": "adc.nii.gz"}``. They are registered as the
        contrasts are, and `measure` and `radiomics` report them. They are never used to outline.
    series : int, list of int, dict or str, optional
        Which series of a study, or volumes of a 4D file (from 1), to take from `source`:
        ``3``, ``{"flair": 3, "t1ce": 5}`` or ``"flair=3,t1ce=5"``.
    spacing : sequence of float, optional
        The voxel size in mm, for an array or picture.
    channel_axis : int, optional
        The axis of an array along which its contrasts lie.

    Returns
    -------
    Scan
        It holds its own copy of the voxels, and its `notes` say what was assumed.

    Notes
    -----
    **Axes.** NIfTI, Analyze and MGZ keep the file's. NRRD and MetaImage are (x, y, z), DICOM is
    (column, row, slice), and a stack of pictures is (slice, row, column). A lone slice is
    (row, column). A fourth axis holds contrasts. An RGB array needs ``channel_axis=-1``.

    **Names.** A negation counts, so ``T1 w/o contrast`` is a T1. In BIDS the suffix decides. A
    sidecar is ``NAME.json``, with BIDS's fields and inheritance. The image overrules a name or
    header if it plainly looks like another contrast. A PD is seldom told from a FLAIR or T2.

    **DICOM.** Slices are ordered by position, and gantry tilt stays in the affine. The rescale
    slope or modality LUT is applied, but no window or private scale. A dual-echo series gives a
    PD and a T2. Series from two patients or days are never mixed.

    **Pictures** open in grey, with their EXIF rotation applied, and keep 16 bits.

    **Alignment.** A contrast is registered by mutual information if the head moved by more than
    about 1 mm. A weak match or partial coverage is a doubt. The headers are trusted for a slab
    under 30 mm thick. The channels of one array, the volumes of one DICOM series, and a 4D file
    of more than five volumes are taken as aligned.

    **Geometry.** A `spacing` that contradicts a header is refused. An sform of 1 mm voxels yields
    to another size in ``pixdim``. One slice may have 8192² pixels, and one file 2³⁰ voxels.

    **Masks** are matched in world space, to a quarter of a voxel; arrays and pictures are matched
    index for index. Floats must be within 0.1 of whole numbers, and NaN is background. A picture
    may be grey, a palette or one colour on black. A ``.label``, ``.txt`` or ``.ctbl`` file of the
    same name gives the labels' names. Where segments overlap, none is hidden by one around it. An
    RTSTRUCT needs its scan, or its series in the same folder or the one above.

    Examples
    --------
    >>> bs.sample(spacing=4).scan.to_nibabel("flair").to_filename("flair.nii.gz")
    >>> scan = bs.read("flair.nii.gz")
    >>> list(scan.images), scan.grid.spacing
    (['flair'], (4.0, 4.0, 4.0))
    """
    named = {"flair": flair, "t2": t2, "t1": t1, "t1ce": t1ce, "pd": pd}
    given = [(each, contrast) for contrast, each in named.items() if each is not None]
    unnamed = _listed(source)
    if not given and not unnamed:
        raise InputError("No image was given. Give a scan, or one image for each contrast.")
    if series is not None and len(unnamed) != 1:
        raise InputError("A series is chosen from one study or 4D file. Give that as the scan.")
    if channel_axis is not None and not unnamed:
        raise InputError(
            "channel_axis is for one array of several contrasts. Give that array as the scan, "
            "or give each contrast without the axis."
        )
    sources = [images_in(each, contrast) for each, contrast in given]
    sources += [images_in(each, None, series, channel_axis) for each in unnamed]
    # Inflating takes most of a NIfTI's time. Layers and pydicom's settings are not for threads.
    zipped = all(map(_is_zipped_nifti, (*(each for each, _ in given), *unnamed)))
    parts = list(chain.from_iterable(in_parallel(list, sources) if zipped else sources))
    parts.sort(key=lambda part: part.contrast != "flair")
    scan = scan_of(parts, spacing)
    for each in unnamed:
        scan = (
            with_maps_of(scan, as_scan(each, spacing=spacing)) if isinstance(each, Scan) else scan
        )
    return scan if maps is None else with_maps(scan, maps, spacing)


def _is_zipped_nifti(source: Any) -> bool:
    return is_path(source) and str(source).lower().endswith(".nii.gz")


def _listed(source: Any) -> list[Any]:
    if source is None:
        return []
    several = isinstance(source, list | tuple) and not are_dicom_files(source)
    rows = several and any(isinstance(each, list | tuple | int | float) for each in source)
    return list(source) if several and not rows else [source]


def as_scan(
    source: Any, *, spacing: Sequence[float] | None = None, channel_axis: int | None = None
) -> Scan:
    """As `read`, but a `Scan` stays the same object, and keeps what was worked out about it."""
    if not isinstance(source, Scan):
        return read(source, spacing=spacing, channel_axis=channel_axis)
    grid = source.grid if spacing is None else source.grid.with_spacing(spacing)
    return source if grid is source.grid else replace(source, grid=grid)
