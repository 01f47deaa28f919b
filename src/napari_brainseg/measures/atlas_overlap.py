"""Each lesion's overlap with the regions of a user's atlas, and its distance from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from napari_brainseg.core.anatomy.standard_space import deformation_of
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.sampling import (
    in_bounds,
    sample_nearest,
    sample_world,
    voxels_in,
)
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import transform_points, voxel_size
from napari_brainseg.files.scans.atlases import AtlasRegion
from napari_brainseg.measures.lesions import Description
from napari_brainseg.measures.places import shares_in_words

_COLUMNS = ("atlas_regions", "atlas_nearest", "atlas_nearest_mm")
# An atlas is in another space if more than this share lies so far outside the brain. Set by hand.
_MOST_OUTSIDE, _OUTSIDE_MM = 0.1, 10.0
_SPARSE = 32  # Every so many points of an outline give a first bound on its distance.


def with_atlas(found: Description, head: Head, regions: Sequence[AtlasRegion]) -> Description:
    """Add the overlaps and distances, in the patient's own mL and mm."""
    if head.lead.ndim == 2 or not (found.sided and found.grid.sized):
        raise InputError(
            "An atlas needs a volume whose header gives its voxel size and its left and right."
        )
    _check_space(regions)
    overlaps = list(_overlaps(found, head, regions)) if found.rows else []
    overlaps.sort(key=lambda row: (row["lesion"], -row["overlap_ml"], row["distance_mm"]))
    rows = [
        row | _summary([each for each in overlaps if each["lesion"] == row["lesion"]])
        for row in found.rows
    ]
    return replace(found, columns=(*found.columns, *_COLUMNS), rows=rows, overlaps=overlaps)


def _check_space(regions: Sequence[AtlasRegion]) -> None:
    points = np.hstack([transform_points(x.affine, voxels_in(x.mask)[:, ::7]) for x in regions])
    depth = sample_world(template().maps["depth"], template().affine, points.T)
    if (outside := np.mean(depth < -_OUTSIDE_MM)) > _MOST_OUTSIDE:
        raise InputError(
            f"{outside:.0%} of the atlas lies outside the template's brain. Give an atlas in "
            "ICBM152 (MNI) space."
        )


def _outline(mask: Mask) -> Mask:
    """Which of a mask's voxels, in the order of `voxels_in`, are its outermost."""
    return ~ndi.binary_erosion(mask)[mask]


def _overlaps(
    found: Description, head: Head, regions: Sequence[AtlasRegion]
) -> Iterator[dict[str, Any]]:
    lesions, to_mm = found.lesions, found.grid.core_affine
    deformation, voxels = deformation_of(head, lesions > 0), voxels_in(lesions > 0)
    owners, points = lesions[lesions > 0], deformation.to_template(voxels)
    sizes, voxel_ml = np.bincount(owners), abs(np.linalg.det(to_mm)) / 1000
    outer = _outline(lesions > 0)
    outlines = [
        transform_points(to_mm, voxels[:, outer & (owners == n)]).T for n in range(len(sizes))
    ]
    for name, mask, affine in regions:
        announce("Placing the atlas")
        index = transform_points(np.linalg.inv(affine), points)
        inside = sample_nearest(mask, index) & in_bounds(index, mask.shape)
        shared = np.bincount(owners[inside], minlength=len(sizes))
        own = deformation.to_scan(transform_points(affine, voxels_in(mask)))
        hit = sample_nearest(lesions, own) * in_bounds(own, lesions.shape)
        covered = np.bincount(hit, minlength=len(sizes))
        tree = KDTree(transform_points(to_mm, own[:, _outline(mask)]).T)
        # Both outlines run through voxels' centres, which lie half a voxel inside.
        inset = (min(voxel_size(affine)) + min(found.grid.spacing)) / 2
        for lesion in range(1, len(sizes)):
            meets = shared[lesion] or covered[lesion]
            yield {
                "lesion": lesion,
                "region": name,
                "overlap_ml": float(shared[lesion] * voxel_ml),
                "percent_of_lesion": float(100 * shared[lesion] / sizes[lesion]),
                "percent_of_region": float(100 * covered[lesion] / len(hit)),
                "distance_mm": 0.0
                if meets
                else max(_distance(tree, outlines[lesion]) - inset, 0.0),
            }


def _distance(tree: KDTree, points: Image) -> float:
    bound = tree.query(points[::_SPARSE])[0].min()
    return float(min(bound, tree.query(points, distance_upper_bound=bound)[0].min()))


def _summary(overlaps: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One lesion's columns, from its sorted overlaps."""
    shares = {x["region"]: x["percent_of_lesion"] / 100 for x in overlaps if x["overlap_ml"]}
    nearest = next((x for x in overlaps if not x["overlap_ml"]), {"region": "", "distance_mm": nan})
    values = shares_in_words(shares), nearest["region"], nearest["distance_mm"]
    return dict(zip(_COLUMNS, values, strict=True))
