"""One Labels layer that is being corrected."""

import secrets
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Labels
from numpy.typing import NDArray

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.files.formats import is_dicom
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.layers.copying import checksum, digest_of_image, same_voxels
from napari_brainseg.layers.reading import grid_in, grid_of, layer_paths, legend_in
from napari_brainseg.plugin.default_layers import AID, SCAN, files_of, opened_from
from napari_brainseg.plugin.editing.brushes import (
    BrushStroke,
    IntensityRange,
    Voxels,
    shapes_between,
)
from napari_brainseg.plugin.editing.lines import Line
from napari_brainseg.plugin.editing.naming import offered, show_legend
from napari_brainseg.plugin.inputs import ScanCache, Sources

# Twice the steps that napari can undo.
_STATES_KEPT = 200
# A picture with no size is taken to span a usual field of view.
_USUAL_VIEW_MM = 240


def is_editable(layer: Any) -> bool:
    """Whether a layer is a slice or volume of labels in memory, and not for display only."""
    plain = isinstance(layer, Labels) and isinstance(layer.data, np.ndarray)
    return plain and layer.ndim <= 3 and AID not in layer.metadata


def voxels_of(mask: NDArray[np.bool_]) -> Voxels:
    """`np.nonzero`, which is ten times as slow on a volume."""
    return np.unravel_index(np.flatnonzero(mask), mask.shape)


def nowhere(ndim: int) -> Voxels:
    """No voxels, for a change that is not hand work."""
    return tuple(np.empty((ndim, 0), np.intp))


class LabelChange(NamedTuple):
    """New `values` for some `voxels`, which held `before`. The user chose those in `by_hand`."""

    voxels: Voxels
    before: NDArray[Any]
    values: NDArray[Any]
    by_hand: Voxels

    @classmethod
    def between(
        cls, old: NDArray[Any], new: NDArray[Any], by_hand: Voxels | None = None
    ) -> "LabelChange":
        voxels = voxels_of(old != new)
        return cls(voxels, old[voxels], new[voxels], voxels if by_hand is None else by_hand)


class Annotations(NamedTuple):
    """What the user can change beside the voxels."""

    legend: Legend
    rulers: tuple[Line, ...]


class _Step(NamedTuple):
    """A change of annotations, with the `states` of the voxels before and after it."""

    before: Annotations
    after: Annotations
    states: tuple[Hashable, Hashable]


class EditedLayer:
    """A layer with its scan, its hand work and where it is saved.

    Every change of voxels goes into the layer's own undo history, beside those of napari's tools.
    `undo` and `redo` fit the changes of names, colours and rulers in between.

    Attributes
    ----------
    sources, images : mapping of str to layer
        By contrast, the layers that the scan is read from, and those that show it as it was read.
    scan_files, scan_openings : list of str
        The lead image's files, and what opens each source. They outlast the scan's layers.
    scan_digest : str
        That of the lead image's voxels, or empty.
    patient : str
        Whose scan it is, if the panel knows.
    seek_lesion : bool
        Whether the view is to go to a lesion once the labels are measured.
    result : Result, optional
        What the layer held at first, if a pipeline made it.
    state : hashable
        The checksum of the voxels, as of the last `sync`.
    path : Path, optional
        Where it was last saved.
    write : callable, optional
        Saves a copy of the voxels, if the user is not to choose where.
    """

    def __init__(
        self,
        layer: Any,
        sources: Sources,
        *,
        scan: Scan | None = None,
        result: Result | None = None,
        model: Any = None,
    ) -> None:
        self.layer = layer
        self.scan_files, self.scan_openings = files_of(layer), list[str]()
        self.scan_digest = self.patient = ""
        self.seek_lesion = False
        self.use(sources)
        self.scan, self.result, self.model = scan, result, model
        self.id = secrets.token_hex(8)
        self.grid = grid_of(layer)
        self.path: Path | None = None
        self.path_stamp: Hashable = None
        self.write: Callable[[NDArray[Any]], None] | None = None
        self.state = self.saved = self.first = checksum(layer.data)
        self._array, self._last = layer.data, layer.data.copy(order="K")
        self._placed = grid_in(layer.metadata)
        # Flat indices of the hand work in each state, so that an undo also takes that back.
        self._hand_work: dict[Hashable, NDArray[np.intp]] = {self.state: np.empty(0, np.intp)}
        self._painted: list[LabelChange] = []
        self._scan_lock = threading.Lock()
        self.rulers: tuple[Line, ...] = ()
        self._saved_legend = self.legend
        self._done: list[_Step] = []
        self._undone: list[_Step] = []

    def use(self, sources: Sources) -> None:
        """Take the scan from other layers."""
        self.sources, self.images = dict(sources), dict(sources)
        self.scan = None
        self.prepared = False
        if sources:
            lead = next(iter(sources.values()))
            self.scan_files, self.scan_digest = files_of(lead), digest_of_image(lead.data)
            self.scan_openings = [
                path for each in sources.values() for path in _paths_to_open(each)
            ]

    def keep_only(self, layers: list[Any]) -> None:
        """Drop the images that are not among `layers`."""
        if all(each in layers for each in (*self.sources.values(), *self.images.values())):
            return
        self.sources = {role: x for role, x in self.sources.items() if x in layers}
        shown = {role: x for role, x in self.images.items() if x in layers and role in self.sources}
        self.images, self.scan, self.prepared = self.sources | shown, None, False
        if self.touched and not self.sources:  # The next patient's scan must not take its place.
            self.layer.metadata[SCAN] = self.scan_digest

    @property
    def legend(self) -> Legend:
        # Another result may have been put into the layer since.
        if not self.replaced:
            self._legend = legend_in(self.layer.metadata) or Legend()
        return self._legend

    @property
    def doubts(self) -> tuple[str, ...]:
        """Those of the result, or those that its file has kept."""
        return self.result.doubts if self.result else self.legend.doubts

    @property
    def spacing(self) -> Spacing:
        return tuple(np.abs(self.layer.scale).tolist())

    @property
    def millimetre(self) -> float:
        """Its length in the layer's world."""
        if self.grid.sized:
            return self.spacing[-1] / self.grid.spacing[-1]
        return max(np.multiply(self.grid.shape, self.spacing)) / _USUAL_VIEW_MM

    @property
    def unsaved(self) -> bool:
        return self.state != self.saved or self.legend != self._saved_legend

    def mark_saved(self) -> None:
        self.saved, self._saved_legend = self.state, self.legend

    @property
    def touched(self) -> bool:
        """Whether the voxels differ from those that it began with, saved or not."""
        return self.state != self.first

    @property
    def replaced(self) -> bool:
        """Whether a widget has put another result into the layer."""
        return grid_in(self.layer.metadata) is not self._placed

    @property
    def by_hand(self) -> NDArray[np.intp]:
        """The flat indices of the voxels that the user chose, which no later stroke spreads to."""
        return self._hand_work[self.state]

    def snapshot(self) -> NDArray[Any]:
        """The voxels as of the last `sync`. They are never modified, so any thread may read."""
        return self._last

    def add_hand_work(self, flat: NDArray[np.intp], state: Hashable) -> None:
        """Add what was chosen in earlier work, which ended in this `state`."""
        if state in self._hand_work:
            for each in self._hand_work if state == self.first else [state]:
                self._hand_work[each] = np.union1d(self._hand_work[each], flat)

    def sync(self) -> bool:
        """Follow what napari's tools, an undo or a script did. True if the voxels changed."""
        data, last = self.layer.data, self._last
        if self.replaced or same_voxels(data, last):
            return False
        state = checksum(data)
        if data is not self._array:
            self._array, self._hand_work[state] = data, np.empty(0, np.intp)
        elif state not in self._hand_work:
            self._record(LabelChange.between(last, data), state, plain=True)
        self.state, self._last = state, data.copy(order="K")
        return True

    def apply(self, change: LabelChange, *, plain: bool = False) -> None:
        """Make one step of the undo history. Voxels that were painted meanwhile stay."""
        self.sync()
        still = self.layer.data[change.voxels] == change.before
        self.layer.data_setitem(tuple(at[still] for at in change.voxels), change.values[still])
        self.record_painted(change, plain=plain)

    def record_painted(self, change: LabelChange, *, plain: bool) -> None:
        """Record a change that is already in the layer."""
        state = checksum(self.layer.data)
        self._record(change, state, plain=plain)
        self.state, self._last = state, self.layer.data.copy(order="K")

    def annotate(self, *, voxels: LabelChange | None = None, **changes: Any) -> None:
        """Set the `legend` or the `rulers`, and perhaps some voxels, as one step to undo."""
        self.sync()
        before, state = Annotations(self.legend, self.rulers), self.state
        if voxels:
            self.apply(voxels)
        self._show(after := before._replace(**changes))
        self._done = [*self._done[-_STATES_KEPT:], _Step(before, after, (state, self.state))]
        self._undone = []

    def name_cavity(self, value: int) -> None:
        """Give the cavity that is on offer its name and colour, ahead of its first use."""
        legend = self.legend
        values = values_in(self._last) if legend.kind and value not in legend.names else [value]
        if value not in values and value in (named := offered(legend, values)).names:
            show_legend(self.layer, named)
            if self._saved_legend == legend:
                self._saved_legend = self.legend

    def _show(self, annotations: Annotations) -> None:
        self.rulers = annotations.rulers
        if annotations.legend != self.legend:
            show_legend(self.layer, annotations.legend)

    def undo(self) -> None:
        step = self._done[-1] if self._done and self._done[-1].states[1] == self.state else None
        if step:
            self._undone.append(self._done.pop())
            self._show(step.before)
        if step is None or step.states[0] != step.states[1]:
            self.layer.undo()

    def redo(self) -> None:
        undone = self._undone
        step = undone[-1] if undone and undone[-1].states[0] == self.state else None
        if step:
            self._done.append(undone.pop())
            self._show(step.after)
        if step is None or step.states[0] != step.states[1]:
            self.layer.redo()

    def setting(self, voxels: Voxels, value: int) -> LabelChange:
        """The change that gives some voxels one value, by hand."""
        before = self._last[voxels]
        return LabelChange(voxels, before, np.full_like(before, value), voxels)

    def _record(self, change: LabelChange, state: Hashable, *, plain: bool) -> None:
        chosen = np.ravel_multi_index(change.by_hand, self._last.shape)
        hand, self._undone = np.union1d(self.by_hand, chosen), []
        self._hand_work.pop(state, None)
        self._hand_work[state] = hand
        if len(self._hand_work) > _STATES_KEPT:
            del self._hand_work[next(iter(self._hand_work))]
        if plain and len(np.unique(change.values)) == 1:
            self._painted.append(change)

    def filling(
        self, axis: int, value: int | None, band: IntensityRange | None
    ) -> Callable[[], LabelChange]:
        """Work that joins the slices across `axis` that were painted since the last fill.

        It fills with `value`, or else the one painted last, over only the labels that it covered.
        """
        labels, spacing = self._last, np.delete(self.spacing, axis).tolist()
        flat = [
            each
            for each in self._painted
            # Painting that was undone no longer counts.
            if np.ptp(each.voxels[axis]) == 0 and (labels[each.voxels] != each.before).any()
        ]
        if value is None:
            value = int(flat[-1].values[0]) if flat else 0
        flat = [each for each in flat if each.values[0] == value]
        indices = sorted({int(each.voxels[axis][0]) for each in flat})
        gaps = [(a, b) for a, b in pairwise(indices) if b - a > 1]
        if not gaps:
            raise InputError("Paint two slices of this plane with one brush, leaving a gap.")
        self._painted = []

        def work() -> LabelChange:
            shapes = np.zeros(labels.shape, bool)
            for each in flat:
                shapes[each.voxels] = labels[each.voxels] == value
            box = bounding_box(shapes, 2, (1.0,) * 3)
            stack, start = np.moveaxis(shapes[box], axis, 0), box[axis].start
            for a, b in np.subtract(gaps, start):
                stack[a + 1 : b] = shapes_between(stack[a], stack[b], b - a - 1, spacing)
            shapes[box] &= np.isin(labels[box], np.concatenate([each.before for each in flat]))
            if band:
                shapes[box] &= band.holds(box)
            return LabelChange.between(labels, np.where(shapes, labels.dtype.type(value), labels))

        return work

    def read_scan(self) -> Scan:
        """The scan, which stays the same object so that it is prepared only once."""
        with self._scan_lock:
            if self.scan is None:
                if not self.sources:
                    raise InputError(
                        f"No open scan fits {self.layer.name!r}. Open its scan, or use the plain "
                        "brushes."
                    )
                self.scan = ScanCache().read(self.sources).scan
            return self.scan

    def contrasts(self) -> dict[str, NDArray[Any]]:
        """Those that `describe` takes the scan to have. It may have to be read."""
        from napari_brainseg.api.preparation import prepare

        with suppress(InputError):
            scan = self.read_scan()
            with self._scan_lock:
                return dict(prepare(scan).head.images)
        return {}

    def precompute(self) -> None:
        """Compute what guided strokes need, so that the first is as quick as the rest."""
        from napari_brainseg.api.refine import prepare_refining

        scan = self.read_scan()
        with self._scan_lock:
            prepare_refining(scan, self.legend.kind, model=self.model)

    def refining(self, stroke: BrushStroke) -> Callable[[], LabelChange]:
        """Work that follows a guided stroke, from the labels as they are now."""
        labels, hand = self._last, self.by_hand

        def work() -> LabelChange:
            scan, voxels = self.read_scan(), stroke.voxels(labels.shape, self.spacing)
            strokes = np.zeros(labels.shape, np.min_scalar_type(stroke.tool.code))
            strokes[voxels] = stroke.tool.code
            keep = np.zeros(labels.shape, np.uint8)
            keep.flat[hand] = 1
            given = [self.as_result(each) for each in (labels, strokes, keep)]
            with self._scan_lock:
                result = bs.refine(given[0], scan, given[1], keep=given[2], model=self.model)
            return LabelChange.between(labels, labels_on(result, self.grid), voxels)

        return work

    def as_result(self, labels: NDArray[Any]) -> Result:
        """An array of the layer's shape, with the layer's place and meaning."""
        legend = self.legend
        kind: Any = legend.kind
        name, colours = self.layer.name, legend.colours
        return Result(labels, self.grid, kind, legend.names, name, colours=colours)

    def saving(self, write: Callable[[NDArray[Any]], Any]) -> Callable[[], None]:
        """Work that calls `write` with the voxels as they are now, and marks them as saved."""
        self.sync()
        labels, state, legend = self._last, self.state, self.legend

        def work() -> None:
            write(labels)
            self.saved, self._saved_legend = state, legend

        return work


def _paths_to_open(image: Any) -> list[str]:
    """What to open to get a layer again. Any file of a DICOM series opens all of it."""
    if opened := opened_from(image):
        return [str(opened)]
    files = [Path(each) for each in layer_paths(image)]
    if files and is_dicom(files[0]):
        files = list({each.parent: each for each in files}.values())
    return list(map(str, files))
