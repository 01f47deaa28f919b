"""The regions in which tissue volumes are given: cranial cavity, hemispheres, lobes, ventricles."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy import atlas
from napari_brainseg.core.anatomy.coverage import is_whole
from napari_brainseg.core.anatomy.fluid import (
    BOX_TO_TEMPLATE,
    MM,
    Fluid,
    fluid_of,
    usual_ventricles,
)
from napari_brainseg.core.anatomy.midline_shift import Midline, find_midline
from napari_brainseg.core.anatomy.skull_cavity import Cavity, cranial_cavity
from napari_brainseg.core.anatomy.volume import Anatomy, anatomy_of
from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import dilate
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.sampling import voxels_in
from napari_brainseg.core.registration.transforms import transform_points
from napari_brainseg.core.tissue.classes import CSF, GREY
from napari_brainseg.core.tissue.intensities import Intensities, intensities_of, tissue_fractions

LEFT, RIGHT = 1, 2
_LEAST_SEEN = 0.99  # of the atlas's ventricles must be in view
_LEAST_LABELLED = 0.8  # of the brain; with less, no totals are given
_WALL_MM = 1.0  # how far a ventricle's wall may lie beyond what was found


def optional_anatomy(head: Head) -> Anatomy | None:
    """The anatomy of a volume that is recognisably a head."""

    def find() -> Anatomy | None:
        try:
            return anatomy_of(head) if head.lead.ndim == 3 else None
        except InputError:
            return None

    return head.remember("registered", find)


def cavity_of(head: Head, found: Intensities) -> Cavity | None:
    """As much of the cranial cavity as is in view, if the scan has its skull."""
    anatomy = optional_anatomy(head)
    if anatomy is None or anatomy.stripped:
        return None
    fluid, grey = found.centres[[CSF, GREY], 0] * found.classes.scales[0]

    def find() -> Cavity | None:
        image = (found.corrected(head, 0) - found.classes.zeros[0]) / grey
        return cranial_cavity(image, float(fluid / grey), anatomy)

    return head.remember(("cavity", found), find)


class Compartments:
    """The parts of a head whose tissues are labelled 1 to 3, each worked out when first needed.

    They depend on the scan and the labels alone, so saved or corrected labels can be measured.
    `lesions` is what was left unlabelled as disease.
    """

    def __init__(self, head: Head, labels: Labels, lesions: Mask) -> None:
        self._head, self._labels, self._lesions = head, labels, lesions

    @cached_property
    def _intensities(self) -> Intensities:
        labels, anatomy = self._labels, optional_anatomy(self._head)
        # The fluid around the brain is mixed with bone and dura, which are no part of the model.
        fitted = labels > 0 if anatomy is None else (labels > 1) | (labels > 0) & anatomy.brain
        return intensities_of(self._head, fitted)

    def agreement(self) -> float:
        """The share of voxels whose label is the tissue that their intensities are nearest to."""
        found, sparse = self._intensities, slice(None, None, 17)
        nearest = np.square(found.points[sparse, None] - found.centres).sum(axis=2).argmin(axis=1)
        return float(np.mean(nearest + 1 == self._labels[found.box][found.inside][sparse]))

    def fractions(self) -> Image:
        """Each voxel's shares of CSF, grey and white matter, along the first axis."""
        return tissue_fractions(self._intensities, self._labels)

    def stages(self) -> dict[str, Callable[[], Labels]]:
        """How to draw each compartment that the scan can support. One that fails is empty."""
        stages: dict[str, Callable[[], Labels]] = {}
        stages["lesions"] = lambda: self._lesions.astype(np.uint8)
        if (anatomy := optional_anatomy(self._head)) is None:
            return stages
        stages["ventricles"] = lambda: self._ventricles(anatomy)
        accounted = (self._labels > 0) | self._lesions
        if is_whole(self._head) and accounted[anatomy.brain].mean() >= _LEAST_LABELLED:
            stages["parenchyma"] = lambda: (self._labels > 1).astype(np.uint8)
            stages["lobes"] = self._lobes
            if not anatomy.stripped:
                stages["intracranial"] = self._intracranial
            if self._head.oriented and anatomy.upright:
                stages["hemispheres"] = lambda: self._hemispheres(anatomy)
        return stages

    def _intracranial(self) -> Labels:
        cavity = cavity_of(self._head, self._intensities)
        if cavity is None:
            return np.zeros(self._labels.shape, np.uint8)
        return (cavity.space | (self._labels > 1) | self._lesions).astype(np.uint8)

    def _lobes(self) -> Labels:
        """Each labelled voxel's number in `atlas.LOBES`, from 1."""
        from napari_brainseg.core.anatomy.standard_space import deformation_of

        inside, lobes = self._labels > 0, np.zeros(self._labels.shape, np.uint8)
        deformation = deformation_of(self._head, self._lesions, fine=False)
        lobes[inside] = atlas.lobes_at(*deformation.to_template(voxels_in(inside)))
        return lobes

    @cached_property
    def _fluid_and_midline(self) -> tuple[Fluid, Midline]:
        announce("Finding the midline")
        anatomy = anatomy_of(self._head)
        fluid = fluid_of(self._head, anatomy.to_template, self._lesions)
        return fluid, find_midline(fluid, anatomy.brain, anatomy.to_template)

    def _hemispheres(self, anatomy: Anatomy) -> Labels:
        """`LEFT` and `RIGHT` over the cerebrum and its fluid."""
        inside = (self._labels > 0) | self._lesions
        x, y, z = transform_points(anatomy.to_template, voxels_in(inside))
        cerebrum = atlas.lobes_at(x, y, z) <= atlas.LOBES.index("cerebellum")
        sides = np.zeros(inside.shape, np.uint8)
        sides[inside] = (
            np.where(x < self._fluid_and_midline[1].actual(y, z), LEFT, RIGHT) * cerebrum
        )
        return sides

    def _ventricles(self, anatomy: Anatomy) -> Labels:
        """The lateral ventricles."""
        from napari_brainseg.core.anatomy.ventricles import find_ventricles

        fluid, midline = self._fluid_and_midline
        announce("Finding the ventricles")
        whole = np.zeros(self._labels.shape, np.uint8)
        if fluid.seen[usual_ventricles()].mean() < _LEAST_SEEN:
            return whole
        if (found := find_ventricles(fluid, midline)) is not None:
            matrix = np.linalg.solve(BOX_TO_TEMPLATE, anatomy.to_template)
            # The wall lies where a voxel is half fluid.
            share = fluid.share * dilate(found, _WALL_MM, MM)
            whole[ndi.affine_transform(share, matrix, 0, whole.shape, order=1) > 0.5] = 1
        return whole
