"""A cohort's cases in the viewer, one after another in the same layers."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from napari.layers import Image, Layer

from napari_brainseg.api.result import Result, result_layer
from napari_brainseg.api.scan import scan_layers
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.layers.adding import LayerData, add, refill, remove, warm_up
from napari_brainseg.layers.reading import layer_paths
from napari_brainseg.plugin.default_layers import AID, files_of, is_named_after, opened_from
from napari_brainseg.plugin.editing.contrasts import show_only
from napari_brainseg.plugin.editing.lesions import LabelMeasures, measures_of
from napari_brainseg.plugin.tasks import CancellableTask

if TYPE_CHECKING:
    from napari_brainseg.cohort.batch.outcomes import Outcome
    from napari_brainseg.cohort.review import OpenedCase, Review


class LoadedCase(NamedTuple):
    """A case with its layers and measures, which are made off the main thread."""

    case: "OpenedCase"
    images: dict[str, LayerData]
    labels: LayerData
    measures: LabelMeasures
    model: Path | None


def load(review: "Review", outcome: "Outcome") -> LoadedCase | None:
    """None for a case with no labels."""
    if (case := review.open(outcome)) is None:
        return None
    warm_up()
    result, labels = case.result, result_layer(case.result)
    shown = Result(labels.data, labels.keywords["metadata"]["grid"], result.kind, result.names)
    images = dict(zip(case.scan.images, scan_layers(case.scan), strict=True))
    return LoadedCase(case, images, labels, measures_of(shown), _model_of(result, review.output))


def _model_of(result: Result, output: Path) -> Path | None:
    """The taught model that made some labels, if the batch's folder holds its file."""
    digest = result.history[-1]["options"].get("model") if result.history else None
    files = output.glob("*.model") if digest else ()
    return next((file for file in files if digest_of_file(file) == digest), None)


class CaseReader:
    """Reads one case at a time in the background, and can start before the case is wanted."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "brainseg-review")
        self._ahead: tuple[tuple[Review, int], CancellableTask] | None = None

    def read_ahead(self, review: "Review", index: int) -> CancellableTask:
        """A reading that was begun already serves, unless the labels have changed since."""
        if self._ahead:
            wanted, task = self._ahead
            read = result_or_error(task.future) if task.future.done() else None
            fresh = not task.future.done() or (
                isinstance(read, LoadedCase) and read.case.is_current
            )
            if wanted == (review, index) and fresh:
                return task
            task.cancel()
        task = CancellableTask(partial(load, review, review.outcomes[index]), self._executor)
        self._ahead = (review, index), task
        return task

    def take(self, review: "Review", index: int) -> Future[LoadedCase | None]:
        """A case's reading, which no later call cancels or hands out again."""
        task, self._ahead = self.read_ahead(review, index), None
        return task.future


def result_or_error(reading: Future[Any]) -> Any:
    return reading.exception() or reading.result()


class CaseLayers:
    """Adding or removing a layer takes napari far longer than giving it other voxels."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.images: dict[str, Any] = {}
        self.labels: Any = None
        self._limits: dict[str, tuple[float, float]] = {}
        self._earlier: set[Any] = set()

    @property
    def _own(self) -> list[Any]:
        return [
            each for each in self._viewer.layers if each in (*self.images.values(), self.labels)
        ]

    @property
    def derived(self) -> list[Any]:
        """The layers that a widget has made from this case since it was opened."""
        own = self._own
        files = {file for each in own for file in files_of(each)}

        def is_derived(layer: Any) -> bool:
            if layer_paths(layer):
                return not (files.isdisjoint(files_of(layer)) or opened_from(layer))
            return AID in layer.metadata and any(is_named_after(layer, each) for each in own)

        later = [each for each in self._viewer.layers if each.unique_id not in self._earlier]
        return [each for each in later if each not in own and is_derived(each)]

    @property
    def covered(self) -> bool:
        """Whether an image is in view that is not this case's, nor made from it."""
        own = self._own
        others = [x for x in self._viewer.layers if isinstance(x, Image) and x.visible]
        return any(each not in own and each not in self.derived for each in others)

    def uncover(self) -> None:
        """Show the case alone. Any other layer may be another patient's."""
        own = self._own
        if not self.labels.visible:
            self.labels.visible = True
        images = [each for each in self.images.values() if each in own]
        if images and not any(each.visible for each in images):
            images[0].visible = True
        for layer in list(self._viewer.layers):
            if layer.visible and layer not in own:
                layer.visible = False

    def can_refill(self, loaded: Any) -> bool:
        if not isinstance(loaded, LoadedCase) or len(self._own) <= len(self.images):
            return False
        same = loaded.images.keys() == self.images.keys()
        return same and loaded.labels.data.ndim == self.labels.ndim

    def remove(self) -> None:
        remove(self._viewer, self._own)
        self.images, self.labels = {}, None

    def show(self, loaded: LoadedCase, role: str | None) -> Iterator[None]:
        """Show a case, in the contrast of this `role` if it has one."""
        viewer, own = self._viewer, self._own
        alike = self.labels in own and self.labels.ndim == loaded.labels.data.ndim
        shared = loaded.images.keys() & self.images.keys() if alike else set()
        kept = {key: self.images[key] for key in shared if self.images[key] in own}
        staying = [*kept.values(), self.labels] if alike else []
        remove(self._viewer, [each for each in own if each not in staying])
        self.images = dict(kept)
        role = role if role in loaded.images else next(iter(loaded.images))
        for key in kept:
            self._refill_image(key, loaded.images[key])
        if alike:
            refill(self.labels, loaded.labels)
            self.labels.name = loaded.labels.keywords["name"]
        for key in reversed([key for key in loaded.images if key not in kept]):
            yield
            self.images[key] = Layer.create(*loaded.images[key].with_keywords(visible=key == role))
            self._limits[key] = loaded.images[key].keywords["contrast_limits"]
            at = viewer.layers.index(self.labels) if alike else len(viewer.layers)
            viewer.layers.insert(at, self.images[key])
        self.images = {key: self.images[key] for key in loaded.images}
        if not alike:
            yield
            self.labels = add(viewer, loaded.labels)
        viewer.layers.selection.active = self.labels
        self._earlier = {layer.unique_id for layer in viewer.layers}
        show_only(self.images[role], self.images.values())
        if not alike:
            yield

    def _refill_image(self, key: str, new: LayerData) -> None:
        """Scans have no common scale, so the user's window is kept relative to the usual one."""
        layer, (black, white) = self.images[key], self._limits[key]
        shares = (np.array(layer.contrast_limits) - black) / (white - black)
        black, white = self._limits[key] = new.keywords["contrast_limits"]
        refill(layer, new)
        layer.name = new.keywords["name"]
        if not np.allclose(shares, (0, 1)):
            layer.contrast_limits = tuple(black + shares * (white - black))
