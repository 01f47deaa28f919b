"""A user's atlas: labels, or a mask or probability map for each region."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.registration.transforms import Matrix, cropping
from napari_brainseg.files.formats import files_in, is_image_path
from napari_brainseg.files.legend import placeholder_name
from napari_brainseg.files.names import stem
from napari_brainseg.files.scans.labels import open_labels
from napari_brainseg.files.scans.sources import choices_in, is_path


class AtlasRegion(NamedTuple):
    """A region's mask, cut to its box, and the matrix from the mask's indices to template mm."""

    name: str
    mask: Mask
    affine: Matrix


def read_atlas(source: Any) -> list[AtlasRegion]:
    """The regions, which may overlap. A map's region is where it reaches half of its peak."""
    if is_path(source) and (folder := Path(source).expanduser()).is_dir():
        source = sorted(filter(is_image_path, files_in(folder, nested=False)))
    several = isinstance(source, list | tuple)
    regions = [
        region
        for each in (source if several else [source])
        for region in _regions_in(each, is_map=several and len(source) > 1)
    ]
    if not regions:
        raise InputError("The atlas holds no region. Check that it is the right file or folder.")
    return regions


def _regions_in(source: Any, *, is_map: bool) -> Iterator[AtlasRegion]:
    name = stem(Path(source)) if is_path(source) else getattr(source, "name", "atlas")
    stored = [choice.load() for choice in choices_in(source, labels=True)]
    images = [(image, each.grid) for each in stored for image in each.images]
    for _, grid in images:
        if grid.slice_shape or not (grid.oriented and grid.sized):
            raise InputError(
                f"The atlas {name!r} does not say where its voxels lie. Give a volume with a "
                "position in ICBM152 space, such as a NIfTI."
            )
    if len(images) == 1 and not is_map and (np.nan_to_num(images[0][0]) % 1 == 0).all():
        yield from _labelled(source, name)
        return
    for number, (image, grid) in enumerate(images, 1):
        if (peak := np.nan_to_num(image).max()) > 0:
            box = bounding_box(mask := image >= peak / 2)
            yield _region(name if len(images) == 1 else f"{name} {number}", mask[box], box, grid)


def _labelled(source: Any, name: str) -> Iterator[AtlasRegion]:
    labels, grid, legend = open_labels(source, "atlas")
    values = np.unique(labels[labels != 0])
    numbers = (np.searchsorted(values, labels) + 1) * (labels != 0)
    for value, box in zip(values.tolist(), ndi.find_objects(numbers), strict=True):
        unnamed = name if len(values) == 1 else placeholder_name(value)
        yield _region(legend.names.get(value, unnamed), labels[box] == value, box, grid)


def _region(name: str, mask: NDArray[Any], box: Box, grid: Grid) -> AtlasRegion:
    return AtlasRegion(name, mask.copy(), grid.affine @ cropping(box))
