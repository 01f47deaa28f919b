"""The columns of `measure`."""

from collections.abc import Iterator, Mapping
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.cluster.images import to_points
from napari_brainseg.core.cluster.model import validity_of
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.distance import longest_axial_diameter
from napari_brainseg.core.evaluate.label_names import part_named, split_name
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.evaluate.regions import is_named
from napari_brainseg.core.evaluate.texture import robust_unit_range, texture_features, unit_range
from napari_brainseg.core.evaluate.validity import PEAK, mse, psnr
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import Kind
from napari_brainseg.core.progress import announce
from napari_brainseg.measures.labelling import Labelling, box_around
from napari_brainseg.measures.sizes import Region, has_diameter, largest_piece, regions_in, size_of

if TYPE_CHECKING:
    from napari_brainseg.measures.tissue_volumes import TissueVolumes

# A spike lies beyond all other values by this share of their range. In 303 real volumes and
# slices, the widest such gap among the brightest voxels was 0.23.
_SPIKE_GAP = 0.5
# More voxels than this, or than one in a thousand, are taken for a structure. Not tuned.
_MOST_SPIKES, _VOXELS_PER_SPIKE = 10, 1000


def region_rows(
    labelling: Labelling,
    kind: Kind | None,
    scan: Scan | None,
    contrast: str | None,
    brain: Mask | None,
    volumes: "TissueVolumes | None" = None,
) -> list[dict[str, Any]]:
    """One row per region. The scan, if there is one, is on the labels' grid."""
    images = scan.images if scan else {}
    contrast = contrast or next(iter(images), "")
    if contrast and contrast not in images:
        remedy = f"Choose from {', '.join(images)}." if images else "Give the scan too."
        raise InputError(f"There is no contrast {contrast!r} to measure. {remedy}")
    wholes = {"image": labelling.labels.size}
    if brain is not None:
        wholes["brain"] = int(brain.sum())

    def columns(region: Region) -> Iterator[Mapping[str, Any]]:
        announce("Measuring regions")
        size = size_of(region.mask, labelling, kind)
        yield size
        voxels = size["voxels"]
        if volumes and region.name in ("foreground", "csf", "grey", "white"):
            yield (partial := volumes.columns(region.name))
            ((column, voxel),) = labelling.extent(1).items()
            voxels = partial[column] / voxel
        grid = labelling.grid
        if has_diameter(kind) and grid.oriented and not grid.slice_shape:
            piece = grid.to_core(largest_piece(region.mask))
            across = longest_axial_diameter(piece, spacing=grid.core_spacing)
            yield {f"axial_diameter_{labelling.unit}": across}
        yield {f"percent_of_{name}": 100 * voxels / all_ for name, all_ in wholes.items()}
        yield _place(region, grid)
        if images:
            yield _appearance(region, images, contrast)
        for name, image in scan.maps.items() if scan else ():
            yield _map_values(name, image[region.box][region.mask])

    regions, measured = list(regions_in(labelling, kind)), {}
    for region in regions:
        if id(region.mask) not in measured:
            measured[id(region.mask)] = {k: v for part in columns(region) for k, v in part.items()}
    overall = {}
    if images and kind in ("clusters", "tissue"):
        overall = partition_quality(labelling.labels, images, contrast)
    names = {r.name: labelling.names.get(r.label or 0, "") for r in regions}
    own = kind != "clusters" and any(_is_users(name, region) for region, name in names.items())
    return [
        {"region": r.name, "label": r.label}
        | ({"name": names[r.name]} if own else {})
        | measured[id(r.mask)]
        | overall
        for r in regions
    ]


def _is_users(name: str, region: str) -> bool:
    """Whether a label has a name that its region's does not tell."""
    return name != region and is_named(name) and not part_named(split_name(name)[0])


def _place(region: Region, grid: Grid) -> dict[str, float]:
    """The centre of mass as an index into the array and, where known, in the scanner's mm."""
    mask, centre = region.mask, []
    for axis, side in enumerate(region.box):
        profile = mask.sum(axis=tuple(other for other in range(mask.ndim) if other != axis))
        indices = np.arange(side.start, side.stop)
        centre.append(float(np.average(indices, weights=profile)) if any(profile) else nan)
    place = {f"centre_{axis}": index for axis, index in enumerate(centre)}
    if grid.oriented and grid.sized:
        world = apply_affine(grid.affine, [*centre, 0][:3]).tolist()
        place |= {f"centre_{axis}_mm": at for axis, at in zip("xyz", world, strict=True)}
    return place


def _appearance(
    region: Region, images: Mapping[str, NDArray[Any]], contrast: str
) -> dict[str, Any]:
    row: dict[str, Any] = {}
    box = box_around(region.mask.view(np.uint8))
    for name, whole in images.items():
        image = whole[region.box][box]
        usable = region.mask[box] & np.isfinite(image)
        mean = image.mean(where=usable, dtype=float) if usable.any() else nan
        row[f"mean_{name.replace(' ', '_')}"] = float(mean)
        if name == contrast:
            texture = texture_features(robust_unit_range(image, usable), usable)
    return row | {"texture_of": contrast} | texture


def _map_values(name: str, values: NDArray[Any]) -> dict[str, float]:
    """A map's mean and median in a region, and the share of the region that they stand for."""
    known = values[np.isfinite(values)].astype(float)
    return {
        f"mean_{name}": float(known.mean()) if known.size else nan,
        f"median_{name}": float(np.median(known)) if known.size else nan,
        f"coverage_{name}": known.size / values.size if values.size else nan,
    }


def partition_quality(
    labels: Labels, images: Mapping[str, NDArray[Any]], contrast: str
) -> dict[str, float]:
    """MSE and PSNR in one contrast, and the validity indices in all, over the labelled voxels."""
    announce("Measuring validity")
    box = box_around(labels)
    inside = labels[box] != 0
    for image in images.values():
        inside &= np.isfinite(image[box])
    if not inside.any():
        return {}
    inside[inside] = ~np.any([_spikes(image[box][inside]) for image in images.values()], axis=0)
    points = to_points([image[box] for image in images.values()], inside)
    clusters = labels[box][inside]
    values = PEAK * unit_range(images[contrast][box], inside)[inside]
    error = mse(values, np.searchsorted(values_in(clusters), clusters))
    return {"mse": error, "psnr_db": psnr(error), **validity_of(points, clusters)}


def _spikes(values: NDArray[Any]) -> Mask:
    """Which of the (n,) values are the few that lie far above or below all others."""
    count = min(max(values.size // _VOXELS_PER_SPIKE, 1), _MOST_SPIKES)
    spikes = np.zeros(values.size, bool)
    for signed in (values.astype(float), -values.astype(float)):
        ordered = np.sort(signed)
        top = ordered[-count - 1 :]
        ranges = top[:-1] - ordered[0]
        if (wide := (np.diff(top) > _SPIKE_GAP * ranges) & (ranges > 0)).any():
            spikes |= signed > top[wide.argmax()]
    return spikes
