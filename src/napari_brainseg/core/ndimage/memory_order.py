"""Walking a turned or flipped view in the order of its memory, which is several times faster."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class MemoryOrder:
    """The `axes` of an image from the outermost in memory, and views of arrays with those axes."""

    def __init__(self, image: NDArray[Any]) -> None:
        self.axes = sorted(range(image.ndim), key=lambda axis: -abs(image.strides[axis]))
        self._flips = tuple(slice(None, None, -1 if step < 0 else 1) for step in image.strides)

    def view(self, array: NDArray[Any]) -> NDArray[Any]:
        """From the image's axes to those of its memory."""
        return array[self._flips].transpose(self.axes)

    def restore(self, array: NDArray[Any]) -> NDArray[Any]:
        """Undo `view`."""
        return array.transpose(np.argsort(self.axes))[self._flips]
