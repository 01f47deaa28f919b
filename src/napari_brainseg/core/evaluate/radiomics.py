"""IBSI's features of one region, computed by MIRP.

The definitions are those of the Image Biomarker Standardisation Initiative's reference manual
(Zwanenburg et al., https://github.com/theibsi/ibsi-doc). Codes such as 3WE3 are its identifiers.

MIRP's `extract_features` configures the host's root logger, loads ITK, and cannot leave out
single features. So this calls the layer beneath it, and the extra allows one minor release.
Z-Rad is quicker, but installs PyQt5 beside napari's Qt. Pictologics does not run on Python 3.11.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from math import isfinite, nan
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.progress import announce
from napari_brainseg.core.quiet import ignoring

# IBSI's peaks are means over a sphere of 1 cm³, which reaches 6.2 mm beyond a region.
MARGIN_MM = 7.0
HISTOGRAM_BINS = 1000  # of the intensity-volume histogram, as IBSI advises for arbitrary units
_TEXTURES = ("glcm", "glrlm", "glszm", "gldzm", "ngtdm", "ngldm")
_IN_ANY_IMAGE = ("statistical", "intensity_histogram", "ivh", *_TEXTURES)
_IN_SIZED_VOLUMES = ("morphological", "local_intensity")
# MIRP estimates these from random samples, in about 5 s for each region and image.
_LEFT_OUT = ("morph_moran_i", "morph_geary_c")
_WEIGHTED_SHAPE = ("morph_com", "morph_integ_int")


def library() -> str:
    """The library's name and version, or an `InputError` that says how to install it."""
    try:
        return f"MIRP {metadata.version('mirp')}"
    except metadata.PackageNotFoundError:
        raise InputError(
            "Radiomics needs the library MIRP. Install it with: "
            'pip install "napari-brainseg[radiomics]"'
        ) from None


@dataclass(frozen=True)
class Patch:
    """A box of the isotropic grid that shares its centre with an image's (IBSI's 3WE3).

    Index ``i`` of the box lies at ``offset + step * i`` in the image's indices.
    """

    offset: NDArray[np.float64]
    step: NDArray[np.float64]
    shape: tuple[int, ...]

    @classmethod
    def around(cls, mask: Mask, spacing: Spacing, voxel: float) -> "Patch":
        """The box around an (M, N[, P]) mask, with voxels of the size `voxel`, in mm."""
        # A header's single precision must not add a row to the grid.
        sides, step = np.array(mask.shape), voxel / np.round(spacing, 5)
        count = np.ceil(np.round(sides / step, 4))
        first = (sides - 1 - step * (count - 1)) / 2
        box = bounding_box(mask, MARGIN_MM + max(spacing), spacing)
        start = np.floor((np.array([side.start for side in box]) - 0.5 - first) / step).clip(0)
        stop = np.ceil((np.array([side.stop for side in box]) + 0.5 - first) / step).clip(1, count)
        return cls(first + step * start, step, tuple((stop - start).astype(int).tolist()))

    def image(self, image: NDArray[Any]) -> Image:
        """Interpolate linearly. A voxel that draws on a NaN or an infinity is NaN."""
        finite = np.isfinite(image)
        if finite.all():
            return self._linear(image)
        return np.where(self._linear(~finite) > 0, nan, self._linear(np.where(finite, image, 0)))

    def mask(self, mask: Mask) -> Mask:
        """The voxels that are at least half inside (IBSI's E8H9)."""
        return self._linear(mask).round(6) >= 0.5

    def _linear(self, array: NDArray[Any]) -> Image:
        source = array.view(np.uint8) if array.dtype == bool else array
        matrix = np.diag(self.step)
        return scipy.ndimage.affine_transform(
            source, matrix, self.offset, self.shape, float, 1, "nearest"
        )


class IbsiFeatures:
    """IBSI's features for images with isotropic voxels.

    Parameters
    ----------
    ndim : {2, 3}
    voxel : float or None
        The voxel size in mm. Without one, and in a slice, there are no shape features or peaks.
    bins : int
        The fixed number of grey levels in a region, for its histogram and texture (IBSI's K15C).
    """

    def __init__(self, ndim: int, voxel: float | None, bins: int) -> None:
        library()
        from mirp.settings.feature_parameters import FeatureExtractionSettingsClass

        self._flat, self._voxel = ndim == 2, voxel or 1.0
        whole, merged = ("2d", "2d_slice_merge") if self._flat else ("3d", "3d_volume_merge")
        methods = dict.fromkeys(_TEXTURES, whole) | {"glcm": merged, "glrlm": merged}
        families = [*_IN_ANY_IMAGE, *(_IN_SIZED_VOLUMES if voxel and not self._flat else ())]
        self._settings = FeatureExtractionSettingsClass(
            by_slice=self._flat,
            base_feature_families=families,
            base_discretisation_method="fixed_bin_number",
            base_discretisation_n_bins=bins,
            ivh_discretisation_method="fixed_bin_number",
            ivh_discretisation_n_bins=HISTOGRAM_BINS,
            **{f"{family}_spatial_method": method for family, method in methods.items()},
        )

    @property
    def titles(self) -> dict[str, str]:
        """Each feature's name in words, by its column's name."""
        return {each.abbr_name: each.name for each in self._features()}

    def of(self, images: Mapping[str, Image], mask: Mask) -> dict[str, dict[str, float]]:
        """Each (M, N[, P]) image's features within a mask of the same shape, by the image's key.

        Voxels that are NaN count for the shape alone. A feature that is undefined is NaN.
        """
        names, rows, shape = list(self.titles), {}, dict[str, float]()
        for key, image in images.items():
            announce("Computing radiomics")
            values = dict(self._computed(image, mask, skip=shape))
            shape |= {name: value for name, value in values.items() if _is_pure_shape(name)}
            rows[key] = dict.fromkeys(names, nan) | shape | values
        return {key: row | shape for key, row in rows.items()}

    def _features(self) -> Iterator[Any]:
        from mirp._features.feature_generator import generate_features

        for feature in generate_features(self._settings):
            feature.update_ibsi_compliance()
            if feature.ibsi_compliant and feature.ibsi_id and feature.abbr_name not in _LEFT_OUT:
                yield feature

    def _computed(
        self, image: Image, mask: Mask, skip: Collection[str]
    ) -> Iterator[tuple[str, float]]:
        if not (mask & np.isfinite(image)).any():
            return
        tight = bounding_box(mask)
        cropped = self._for_mirp(image[tight], mask[tight])
        features = [each for each in self._features() if each.abbr_name not in skip]
        wide = self._for_mirp(image, mask)
        try:
            with np.errstate(all="ignore"), ignoring():
                for feature in features:
                    feature.compute(*(wide if feature.abbr_name.startswith("loc_") else cropped))
        finally:
            for feature in features:
                feature.clear_cache()
        for feature in features:
            value = nan if feature.value is None else float(feature.value)
            # A peak's sphere leaves the region, where a map may have no value.
            unknown = feature.abbr_name.startswith("loc_") and not np.isfinite(image).all()
            yield feature.abbr_name, value if isfinite(value) and not unknown else nan

    def _for_mirp(self, image: Image, mask: Mask) -> tuple[Any, Any]:
        from mirp._images.generic_image import GenericImage
        from mirp._masks.base_mask import BaseMask

        image, mask = (image[None], mask[None]) if self._flat else (image, mask)
        geometry = {
            "image_origin": (0.0,) * 3,
            "image_orientation": np.eye(3),
            "image_spacing": (self._voxel,) * 3,
            "image_dimensions": image.shape,
            "separate_slices": self._flat,
        }
        finite = np.isfinite(image)
        region = BaseMask("region", image_data=mask, **geometry)
        region.generate_masks()
        region.roi_intensity.set_voxel_grid(mask & finite)
        return GenericImage(np.where(finite, image, 0.0), **geometry), region


def _is_pure_shape(name: str) -> bool:
    return name.startswith("morph_") and name not in _WEIGHTED_SHAPE
