"""The radiomics table: the settings, and a row for each region and image.

MRI has arbitrary units, so the number of bins is fixed and not their width. Normalising then
changes only the intensity statistics, the peaks and the two shape features that are weighted by
intensity.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.radiomics import HISTOGRAM_BINS, IbsiFeatures, Patch, library
from napari_brainseg.core.progress import within
from napari_brainseg.files.loading import check_size
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.sizes import regions_in

# z-scores are moved up by three SDs, since ratios such as stat_cov are unstable around 0.
BRAIN_MEAN, BRAIN_SD = 300.0, 100.0
# Both set by hand. With fewer voxels for each grey level, most of a texture matrix is empty.
_FEWEST_VOXELS_PER_BIN = 2
_MOST_UPSAMPLING = 3.0
COLUMNS: Mapping[str, str] = {
    "region": "The region, as in the table of measures.",
    "contrast": "The contrast or map.",
    "dimensions": "3 if the features are those of a volume, and 2 if of one slice.",
    "voxels": "The region's voxels that have a value, after resampling.",
    "doubts": "Why the row may be wrong.",
}


@dataclass(frozen=True)
class Settings:
    """The choices of `radiomics`."""

    voxel_mm: float
    bins: int
    normalise: bool

    def as_record(self) -> dict[str, Any]:
        """The choices, with all else that IBSI asks a paper to report."""
        normalising = (
            f"each contrast to a mean of {BRAIN_MEAN:g} and an SD of {BRAIN_SD:g} in the brain, "
            "outside any tumour or lesions; maps keep their values"
        )
        return asdict(self) | {
            "library": library(),
            "normalising": normalising if self.normalise else "none",
            "interpolation": "linear, with the grids' centres aligned; masks are cut at 0.5",
            "resegmentation": "none",
            "discretisation": f"{self.bins} bins in each region, and {HISTOGRAM_BINS} for the "
            "intensity-volume histogram",
            "texture": "Chebyshev distance 1, all directions merged, in 3D or within one slice",
        }


def radiomics_rows(
    labelling: Labelling, scan: Scan, brain: Mask | None, settings: Settings
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """One row per region and image, and each feature's title.

    The labels lie on the scan's grid. `brain` has the core's axes, and is given to normalise by.
    """
    grid = labelling.grid
    images = {name: grid.to_core(image) for name, image in {**scan.images, **scan.maps}.items()}
    scales = {}
    if brain is not None:
        if labelling.kind in ("tumour", "lesions", "taught"):
            brain = brain & (grid.to_core(labelling.labels) == 0)
        scales = {name: _scale(images[name][brain], name) for name in scan.images}
    ndim = len(grid.core_spacing)
    voxel = settings.voxel_mm if grid.sized else None
    spacing = grid.core_spacing if grid.sized else (1.0,) * ndim
    features, doubts = IbsiFeatures(ndim, voxel, settings.bins), list[str](scan.doubts)
    if not voxel:
        doubts.append("The scan states no voxel size, so it was not resampled.")
    elif max(spacing) > _MOST_UPSAMPLING * voxel:
        doubts.append(
            f"The scan has voxels of {max(spacing):.2g} mm along one axis, so its texture at "
            f"{voxel:g} mm is largely that of the interpolation."
        )

    rows = []
    for region, whole in _regions(labelling):
        mask = np.zeros((1,) * ndim, bool)
        patches: dict[str, Image] = dict.fromkeys(images, np.zeros(mask.shape))
        if whole.any():
            patch = Patch.around(whole, spacing, voxel or 1.0)
            check_size(patch.shape, "The resampled region", len(images))
            mask, patches = patch.mask(whole), {k: patch.image(v) for k, v in images.items()}
        for name, (mean, sd) in scales.items():
            patches[name] = BRAIN_MEAN + BRAIN_SD * (patches[name] - mean) / sd
        with within(f"Region {region}"):
            computed = features.of(patches, mask)
        for name, values in computed.items():
            voxels, all_ = int(np.isfinite(patches[name][mask]).sum()), int(mask.sum())
            said = list(doubts)
            if voxels < all_:
                said.append(f"The image has no value in {all_ - voxels:,} of {all_:,} voxels.")
            if whole.any() and voxels < _FEWEST_VOXELS_PER_BIN * settings.bins:
                said.append("The region has too few voxels for a stable texture.")
            about = {"region": region, "contrast": name, "dimensions": ndim, "voxels": voxels}
            rows.append(about | values | {"doubts": " ".join(said)})
    return rows, features.titles


def _regions(labelling: Labelling) -> Iterator[tuple[str, Mask]]:
    """Those of `measure` on the core's axes, without the foreground and the single lesions."""
    single = "lesion " if labelling.kind == "lesions" else ()
    regions = [r for r in regions_in(labelling, labelling.kind) if not r.name.startswith(single)]
    for region in regions[1:] or regions:
        mask = np.zeros(labelling.labels.shape, bool)
        mask[region.box] = region.mask
        yield region.name, labelling.grid.to_core(mask)


def _scale(values: Any, name: str) -> tuple[float, float]:
    values = values[np.isfinite(values)].astype(float)
    if not values.size or not np.ptp(values):
        raise InputError(
            f"The {name} cannot be normalised: it does not vary in the brain outside the labels. "
            "Give a mask of the whole brain, or turn normalising off."
        )
    return float(values.mean()), float(values.std())
