"""The papers' region steps, for scripts. They take and give NumPy arrays, with sizes in mm."""

from napari_brainseg.core.filters.edges import deriche_gradient
from napari_brainseg.core.ndimage.morphology import closing, dilate, erode, fill_holes, opening
from napari_brainseg.core.papers.regions.asymmetry import fast_bounding_box
from napari_brainseg.core.papers.regions.growing import (
    direct_threshold,
    grow_by_gradient,
    grow_region,
    upper_half,
)
from napari_brainseg.core.papers.regions.level_set import level_set
from napari_brainseg.core.papers.regions.objects import away_from_skull, boundary, count_objects
from napari_brainseg.core.papers.regions.rule import tumour_rule, z_scores

__all__ = [
    "away_from_skull",
    "boundary",
    "closing",
    "count_objects",
    "deriche_gradient",
    "dilate",
    "direct_threshold",
    "erode",
    "fast_bounding_box",
    "fill_holes",
    "grow_by_gradient",
    "grow_region",
    "level_set",
    "opening",
    "tumour_rule",
    "upper_half",
    "z_scores",
]
