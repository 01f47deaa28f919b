"""Following visits in the window: which outlines are the user's, and which lesions the targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.layers.copying import checksum
from napari_brainseg.layers.placement import matrix_of, placement_of, shown
from napari_brainseg.layers.reading import history_of
from napari_brainseg.plugin.default_layers import opened_from
from napari_brainseg.plugin.workspace.visit import Visit

if TYPE_CHECKING:
    from napari_brainseg.api.change import Change


def own_outline(visit: Visit) -> Any:
    """A visit's outline if it is in view and the user drew, corrected or opened it."""
    if (layer := visit.outline) is None or not (visit.shows(layer) or layer is visit.edited):
        return None
    if opened_from(layer):
        return layer
    if history_of(layer):
        return None if layer.metadata.get("checksum") == checksum(layer.data) else layer
    return layer if np.any(layer.data) else None


def core_to_world(grid: Grid) -> NDArray[np.float64]:
    """The matrix from a volume's indices along the core's axes to the viewer's world."""
    return matrix_of(placement_of(grid)) @ np.linalg.solve(shown(grid).affine, grid.core_affine)


@dataclass(frozen=True, eq=False)
class Followed:
    """A change with the visits that it is of, the earliest first.

    Attributes
    ----------
    baseline : int
        The place of the response's baseline.
    nodules : list of (M, N, P) ndarray or None
        For each visit that was assessed, each voxel's nodule from 1, along the core's axes.
    """

    change: "Change"
    visits: list[Visit]
    baseline: int
    nodules: list[NDArray[Any] | None]

    @classmethod
    def of(
        cls,
        change: "Change",
        visits: Sequence[Visit],
        choices: Mapping[str, Any],
        targets: Sequence[NDArray[np.float64]] | None = None,
    ) -> "Followed":
        """Assess a change. `visits` are in its order, and a ``baseline`` is one of them.

        `targets` are points in the baseline's nodules, since a correction may renumber those.
        """
        from napari_brainseg.measures.nodule_tracks import VisitSeries, nodules_at, tissue_of

        first = choices.get("baseline")
        place = change.followed[visits.index(first)].given_at if first in visits else None
        change = change.reassess(**{**choices, "baseline": place, "targets": None})
        series = VisitSeries(change.followed, change.pairs, change.assessment, change.assessed)
        baseline = int((change.response["criteria"] != "").argmax())
        assessed = {*change.nodules["visit"]}
        nodules = [
            nodules_at(visit, tissue_of(series, baseline), change.assessment.rules)[1]
            if number in assessed
            else None
            for number, visit in enumerate(change.followed, 1)
        ]
        followed = cls(change, list(visits), baseline, nodules)
        chosen = {followed.nodule_at(point) for point in targets or ()} & followed.measurable
        return followed.with_targets(chosen) if chosen else followed

    def with_targets(self, numbers: set[int]) -> "Followed":
        change = self.change.reassess(targets=sorted(numbers))
        return Followed(change, self.visits, self.baseline, self.nodules)

    def toggled(self, point: NDArray[np.float64]) -> "Followed":
        """With the nodule at a point of the baseline as a target, or no longer as one."""
        if self.nodules[self.baseline] is None:
            raise InputError(self.change.response["reason"].iloc[self.baseline])
        if not (number := self.nodule_at(point)):
            raise InputError("No lesion is measured there at baseline. Click inside one.")
        if number not in self.measurable:
            raise InputError("That lesion is not measurable at baseline, so it cannot be a target.")
        if self.targets == {number}:
            raise InputError("That is the only target. Choose another before you drop it.")
        return self.with_targets(self.targets ^ {number})

    def _at_baseline(self, query: str) -> set[int]:
        rows = self.change.nodules.query(f"visit == {self.baseline + 1} and {query}")
        return set(map(int, rows["nodule"]))

    @property
    def targets(self) -> set[int]:
        return self._at_baseline("status == 'target'")

    @property
    def measurable(self) -> set[int]:
        return self._at_baseline("measurable")

    def nodule_at(self, point: NDArray[np.float64]) -> int:
        """The baseline's nodule at a point of the viewer's world, or 0."""
        if (ids := self.nodules[self.baseline]) is None:
            return 0
        index = apply_affine(np.linalg.inv(self.to_world(self.baseline)), point)
        (found,) = scipy.ndimage.map_coordinates(ids, index[:, None], order=0, mode="grid-constant")
        return int(found)

    def point_in(self, at: int, nodule: int) -> NDArray[np.float64]:
        """The place in the viewer of the voxel of a visit's nodule that is nearest its centre."""
        voxels = np.argwhere(np.asarray(self.nodules[at]) == nodule)
        middle = voxels[((voxels - voxels.mean(axis=0)) ** 2).sum(axis=1).argmin()]
        return apply_affine(self.to_world(at), middle)

    def to_world(self, at: int) -> NDArray[np.float64]:
        """From a visit's indices along the core's axes to its place in the viewer."""
        return core_to_world(self.change.followed[at].scan.grid)

    def to_patient(self, at: int) -> NDArray[np.float64]:
        """From a visit's place in the viewer to the last visit's."""
        from_last = self.to_world(at) @ self.change.followed[at].from_last
        return self.to_world(-1) @ np.linalg.inv(from_last)

    def target_names(self, at: int) -> dict[int, str]:
        """For each of a visit's nodules that is a target, such as "Target 1"."""
        rows = self.change.nodules.query(f"visit == {at + 1} and status == 'target'")
        return {int(row.nodule): f"Target {row.target}" for row in rows.itertuples()}

    def verdict(self, at: int) -> str:
        """A visit's response in a word, such as "PR" or "baseline". Empty if it has none."""
        if at == self.baseline and self.change.assessed:
            return "baseline"
        return str(self.change.response["imaging_response"].iloc[at])
