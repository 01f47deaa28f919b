"""Drawing, moving and removing rulers."""

import numpy as np

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.grid import Grid
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.editing.lines import Line


def ruler(start: Image, end: Image, grid: Grid) -> Line:
    """A line between two points of a layer on `grid`, with its length."""
    steps = grid.affine[:3, : len(start)] if grid.sized else np.eye(len(start))
    length = np.linalg.norm(steps @ (end - start))
    return Line(np.array([start, end]), f"{length:.1f} {'mm' if grid.sized else 'px'}")


class RulerDrag:
    """A drag from a point in the slice across `axis`. It takes any ruler's end within `reach`.

    One that is `removing` takes the slice's nearest ruler away.
    """

    def __init__(
        self, edit: EditedLayer, point: Image, axis: int | None, reach: float, *, removing: bool
    ) -> None:
        ends = [
            (np.linalg.norm((end - point) * edit.spacing), at, side)
            for at, line in enumerate(edit.rulers)
            for side, end in enumerate(line.points)
            if line.lies_in(axis, point)
        ]
        distance, at, side = min(ends, default=(np.inf, 0, 0))
        taken = distance <= reach or (removing and bool(ends))
        self._edit, self._removing = edit, removing
        self._at = at if taken else len(edit.rulers)
        self._start, self._end = edit.rulers[at].points[1 - side] if taken else point, point

    def move_to(self, point: Image) -> None:
        self._end = point

    @property
    def lines(self) -> tuple[Line, ...]:
        """All the rulers, as they would be if the drag ended now. A click draws none."""
        rulers = self._edit.rulers
        drawn = not self._removing and np.abs(self._end - self._start).max() >= 1
        own = [ruler(self._start, self._end, self._edit.grid)] if drawn else []
        return (*rulers[: self._at], *own, *rulers[self._at + 1 :])

    def finish(self) -> bool:
        """Keep the rulers as they are now, and return whether that changed any."""
        if changed := len(lines := self.lines) > self._at or self._at < len(self._edit.rulers):
            self._edit.annotate(rulers=lines)
        return changed
