"""Two visits, registered and ready to be compared."""

from dataclasses import dataclass, replace

import numpy as np

from napari_brainseg.core.longitudinal.common_space import WATER_BRIGHT, CommonSpace, common_space
from napari_brainseg.core.longitudinal.identity import least_similarity, similarity
from napari_brainseg.core.longitudinal.outline import Outline, shared_masks
from napari_brainseg.core.longitudinal.pair import MASS_MM, PLAQUE_MM, Pair, compare_visits
from napari_brainseg.core.longitudinal.visit import VisitScan, register_visits
from napari_brainseg.core.registration.transforms import (
    Matrix,
)


@dataclass(frozen=True, eq=False)
class Registered:
    """Two visits in their common `space`, with the `similarity` of their brains."""

    visits: tuple[VisitScan, VisitScan]
    space: CommonSpace
    similarity: float

    @classmethod
    def of(cls, first: VisitScan, second: VisitScan, *, masses: bool) -> "Registered":
        poses = register_visits(first, second)
        space = common_space(first, second, poses, MASS_MM if masses else PLAQUE_MM)
        return cls((first, second), space, similarity(space))

    @property
    def one_patient(self) -> bool:
        return self.similarity >= least_similarity(self.space)

    @property
    def backwards(self) -> Matrix:
        """From the second visit's indices to the first's."""
        return np.asarray(self.space.to_visits[0] @ np.linalg.inv(self.space.to_visits[1]))

    def compared(self, first: Outline, second: Outline, *, masses: bool, search: bool) -> Pair:
        pair = compare_visits(self.space, shared_masks(first, second), masses=masses, search=search)
        # Oedema that only a FLAIR shows at one visit, and only a T2 at the other, may have changed.
        shows_oedema = [bool({*WATER_BRIGHT} & visit.images.keys()) for visit in self.visits]
        unshared = all(shows_oedema) and not {*WATER_BRIGHT} & {*self.space.contrasts}
        if unshared or not self.one_patient:
            changed, spots = np.ones_like(pair.changed), pair.spots & False
            return replace(pair, changed=changed, spots=spots, distinct=None)
        return pair
