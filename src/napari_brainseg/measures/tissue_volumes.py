"""The columns that `measure` adds for tissues: partial, intracranial and normalised volumes."""

from collections.abc import Mapping
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.result import Result
from napari_brainseg.core.anatomy.atlas import LOBES
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import regions_of
from napari_brainseg.core.head import Head
from napari_brainseg.core.tissue.compartments import LEFT, RIGHT, Compartments, optional_anatomy
from napari_brainseg.core.tissue.disease import left_out
from napari_brainseg.measures.labelling import Labelling

# The mask of the ICBM152 2009a template, which takes in the fluid around the brain.
STANDARD_CAVITY_ML = 1887.0
_LEAST_AGREEMENT = 0.75  # Below it, the labels are of another scan or contrast. Set by hand.
_TISSUES = ("csf", "grey", "white")
_PARTS = ("lesions", "parenchyma", "intracranial", "hemispheres", "ventricles", "lobes")


def fractions_of(result: Result) -> Image | None:
    """The `tissue` pipeline's (3, ...) partial volumes, unless the labels have changed since."""
    if "lesions" not in result.stages or (fractions := result.probabilities) is None:
        return None
    labelled = result.labels > 0
    if (fractions[:, labelled].argmax(axis=0) + 1 != result.labels[labelled]).any():
        return None
    return fractions * labelled


class TissueVolumes:
    """Sums of the tissues' `fractions` over the `parts` that `Compartments` draws.

    A sum is NaN if its part is missing or empty.
    """

    def __init__(
        self, labelling: Labelling, fractions: Image, parts: Mapping[str, NDArray[Any]]
    ) -> None:
        ((column, voxel),) = labelling.extent(1).items()
        self._unit = column.removeprefix("volume_")

        def size(where: Mask) -> float:
            return voxel * np.count_nonzero(where) or nan

        def within(where: Mask) -> Image:
            sums = np.array([each[where].sum(dtype=float) for each in fractions])
            return sums * (voxel if where.any() else nan)

        nowhere = np.zeros(fractions.shape[1:], np.uint8)
        lesions, parenchyma, cavity, sides, ventricles, lobes = (
            parts.get(name, nowhere) for name in _PARTS
        )
        if labelling.grid.sides_disputed:  # These columns have no place for a doubt.
            sides = nowhere
        self._partial = voxel * fractions.sum(axis=(1, 2, 3), dtype=float)
        self._cavity = size(cavity)
        self._sides = {"left": within(sides == LEFT), "right": within(sides == RIGHT)}
        self._lobes = {
            name.replace(" ", "_"): within(lobes == number) for number, name in enumerate(LOBES, 1)
        }
        brain = self._partial[1:].sum() if parenchyma.any() else nan
        self._totals = {
            "intracranial": self._cavity,
            "brain": brain,
            **({"normalised_brain": self._normalised(brain)} if self._unit == "ml" else {}),
            **{f"{side}_hemisphere": each[1:].sum() for side, each in self._sides.items()},
            "ventricles": size(ventricles),
            "left_ventricle": size((ventricles > 0) & (sides == LEFT)),
            "right_ventricle": size((ventricles > 0) & (sides == RIGHT)),
            "lesion": voxel * np.count_nonzero(lesions),
        }

    @classmethod
    def in_head(cls, labelling: Labelling, head: Head) -> "TissueVolumes | None":
        """For any tissue labels on the head's grid. None if it does not show those tissues."""
        values = labelling.grid.to_core(labelling.labels)
        regions = regions_of("tissue", labelling.meanings("tissue", values_in(values)))
        labels = np.zeros(values.shape, np.uint8)
        for number, name in enumerate(_TISSUES, 1):
            if not (where := select(values, regions[name])).any():
                return None
            labels[where] = number
        # Another tool may leave anything unlabelled.
        ours = labelling.kind == "tissue" and optional_anatomy(head)
        lesions = left_out(head, labels > 0) if ours else np.zeros(labels.shape, bool)
        parts = Compartments(head, labels, lesions)
        if parts.agreement() < _LEAST_AGREEMENT:
            return None
        drawn = {name: draw() for name, draw in parts.stages().items()}
        return cls(labelling, parts.fractions(), drawn)

    @classmethod
    def of_result(cls, labelling: Labelling, result: Result) -> "TissueVolumes | None":
        """From the `tissue` pipeline's stages. None if the labels have been changed since."""
        if (fractions := fractions_of(result)) is None:
            return None
        drawn = {name: result.stages[name] for name in _PARTS if name in result.stages}
        return cls(labelling, fractions, drawn)

    def _normalised(self, volume: float) -> float:
        return volume * STANDARD_CAVITY_ML / self._cavity

    def columns(self, region: str) -> dict[str, float]:
        """A tissue's own volumes, or those of all three for the foreground, then the head's."""
        rows = [_TISSUES.index(region)] if region in _TISSUES else slice(None)
        partial = self._partial[rows].sum()
        # The first replaces the count of labelled voxels, which overstates the thin cortex.
        own = {"volume": partial, "partial_volume": partial}
        if self._unit == "ml":
            own["normalised"] = self._normalised(partial)
        own |= {part: each[rows].sum() for part, each in (self._sides | self._lobes).items()}
        return {f"{name}_{self._unit}": float(v) for name, v in (own | self._totals).items()}
