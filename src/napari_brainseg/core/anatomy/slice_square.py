"""The square around the head in a slice, which is what the slice network sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.slice_view import HeadCrop, box_with_margin
from napari_brainseg.core.arrays import Image, Mask, Spacing

_MARGIN = 0.02  # of the head's length, on each side
# Fat and vessels are brighter still, and vary most between scanners.
_WHITE_PERCENTILE = 99.7


@dataclass(frozen=True, eq=False)
class Square:
    """A `view` of the head with square pixels, in the middle of `side` × `side` of them."""

    view: HeadCrop
    side: int

    @classmethod
    def around(cls, head: Mask, spacing: Spacing, side: int) -> "Square":
        """The square that holds an (M, N) mask. Of `spacing`, only the proportions matter."""
        box, _ = box_with_margin(head, spacing, _MARGIN)
        extent = np.multiply(head[box].shape, spacing)
        # Even sizes leave equal borders, so that a flip moves nothing.
        shape = 2 * np.maximum(np.rint(extent / extent.max() * side / 2), 1).astype(int)
        return cls(HeadCrop(head.shape, box, tuple(shape.tolist())), side)

    @property
    def _middle(self) -> tuple[slice, ...]:
        return tuple(slice((self.side - n) // 2, (self.side + n) // 2) for n in self.view.shape)

    def take(self, image: NDArray[Any]) -> Image:
        """Resample an (M, N) image to (side, side), with 0 beyond the view."""
        square = np.zeros((self.side, self.side), np.float32)
        square[self._middle] = self.view.take(image)
        return square

    def take_scaled(self, image: Image, air: float) -> Image:
        """Like `take`, with intensities from 0 for `air` to 1 for the brightest tissue."""
        square = self.take(image - air)
        white = np.percentile(square[self._middle], _WHITE_PERCENTILE)
        return np.clip(square / max(white, np.finfo(np.float32).tiny), 0, 1)

    def give(self, square: Image, outside: float = 0) -> Image:
        """Put a (side, side) image back on the slice's grid."""
        return self.view.give(square[self._middle], outside)
