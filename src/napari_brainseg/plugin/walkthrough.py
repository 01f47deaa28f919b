"""A result as a series of pictures, from its input to its labels, each with a sentence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.layers.placement import layer_indices
from napari_brainseg.layers.viewing import Slider
from napari_brainseg.measures.sizes import has_diameter, size_in_words, sizes
from napari_brainseg.plugin import figures
from napari_brainseg.plugin.api_calls import CompletedCall
from napari_brainseg.render.overlays import overlay
from napari_brainseg.render.planes import Plane

INPUT, RESULT = "input", "result"
_IN_GREY = (INPUT, "votes")  # Any other whole numbers are labels.
_PROBABILITIES = ("signal", "membership")  # These are white only at 1, however faint they are.


class WalkthroughStep(NamedTuple):
    """One picture. `build` gives its array, on the result's grid."""

    name: str
    caption: str
    build: Callable[[], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Walkthrough:
    """One run of a pipeline or clustering. Nothing here touches Qt.

    Attributes
    ----------
    title : str
    completed : CompletedCall
    steps : list of Step
    plots : dict
        By their titles.
    truth : ndarray, optional
        Outlined in white on the result.
    """

    title: str
    completed: CompletedCall
    steps: list[WalkthroughStep]
    plots: dict[str, figures.DrawPlot]
    truth: Labels | None

    @classmethod
    def of(cls, title: str, completed: CompletedCall, truth: Any = None) -> "Walkthrough":
        """`truth` is a layer. It counts for an outline on the same grid."""
        scan, result = completed.scan, completed.output
        said, true = _outcome(completed), None
        if truth is not None and has_diameter(result.kind) and completed.cut is None:
            try:
                dice = bs.evaluate(result, truth)["dice"][0]
                true = labels_on(truth, result.grid, "truth")
                said += f" Its Dice is {dice:.2f} against the truth, which is drawn in white."
            except InputError as error:
                said += f" It was not scored. {error}"
        # Only the image in view is held, since each is as large as the scan.
        stage = lru_cache(1)(result.stages.__getitem__)
        steps = [WalkthroughStep(INPUT, _about(scan), lambda: _lead(scan))]
        steps += [
            WalkthroughStep(x, result.captions.get(x, ""), partial(stage, x)) for x in result.stages
        ]
        steps += _clustering_steps(result) if result.kind == "clusters" else []
        steps.append(WalkthroughStep(RESULT, said, lambda: result.labels))
        return cls(title, completed, steps, figures.cluster_plots(scan, result), true)

    def plane(self, slider: Slider | None) -> Plane:
        """The plane that the viewer's `slider` shows."""
        grid = self.completed.output.grid
        if grid.slice_shape or slider is None:
            return Plane(grid, 2, 0, grid.oriented)
        origin, *ends = layer_indices(grid, np.eye(4, 3, -1))[:, slider.axis]
        axis = int(np.abs(np.subtract(ends, origin)).argmax())
        index = round((slider.index_in(grid) - origin) / (ends[axis] - origin))
        return Plane(grid, axis, index, grid.oriented)

    def picture(self, step: WalkthroughStep, plane: Plane, size: int) -> NDArray[np.uint8]:
        """(rows, columns, 3) RGB pixels of a step, `size` along the longer side."""
        result, to_core = self.completed.output, plane.grid.to_core
        array, image = to_core(step.build()), to_core(_lead(self.completed.scan))
        if step.name in _IN_GREY or array.dtype.kind == "f":
            nothing = np.broadcast_to(np.uint8(0), array.shape)
            window = (0, 1) if step.name.startswith(_PROBABILITIES) else None
            return overlay(plane, array, nothing, size=size, window=window)
        if step.name == RESULT:
            truth = None if self.truth is None else to_core(self.truth)
            return overlay(plane, image, array, kind=result.kind, size=size, truth=truth)
        kind = "clusters" if len(values_in(array)) > 1 else "mask"
        return overlay(plane, image, array, kind=kind, size=size)


def _lead(scan: Scan) -> NDArray[Any]:
    return next(iter(scan.images.values()))


def _about(scan: Scan) -> str:
    lead, *others = (SPELLING.get(name, "image") for name in scan.images)
    return f"The {lead}, as it was given." + f" With it came {', '.join(others)}." * bool(others)


def _clustering_steps(result: Result) -> Iterator[WalkthroughStep]:
    count = np.count_nonzero(result.labels)
    said = f"These {count:,} voxels were clustered by their intensities, wherever they lie."
    yield WalkthroughStep("voxels", said, lambda: (result.labels != 0).view(np.uint8))
    if result.build_probabilities is None:
        return
    for at, centre in enumerate(result.details["centres"][:, 0]):
        said = f"The whiter a voxel, the more it belongs to the cluster centred at {centre:.4g}."
        yield WalkthroughStep(f"membership {at + 1}", said, partial(_membership, result, at))


def _membership(result: Result, at: int) -> NDArray[Any]:
    assert result.probabilities is not None
    return result.probabilities[at]


def _outcome(completed: CompletedCall) -> str:
    result = completed.output
    if result.kind == "clusters":
        said = METHODS.summary(completed.call.options["method"])
        chosen = (n for n, row in enumerate(result.details.get("archive", ())) if row["chosen"])
        solution = "".join(f"Solution {number} has" for number in chosen) or "There are"
        return f"{said} {solution} {len(result.names)} clusters."
    if not has_diameter(result.kind):
        return f"Each voxel was labelled as one of these: {', '.join(result.names.values())}."
    return (
        f"The outline: {size_in_words(sizes(result)[0])}."
        if result.labels.any()
        else "Nothing was found."
    )
