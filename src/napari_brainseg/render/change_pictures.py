"""A patient's visits side by side, on the same slices of the last visit's grid."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.change import Change
from napari_brainseg.core.arrays import Image
from napari_brainseg.core.evaluate.label_names import CAVITY
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.registration.sampling import in_bounds, sample_linear, sample_nearest
from napari_brainseg.core.registration.transforms import transform_points
from napari_brainseg.render.change_cells import when
from napari_brainseg.render.colours import PART_COLOURS, label_colours
from napari_brainseg.render.lesion_pictures import LesionPictures, head_window, side_by_side
from napari_brainseg.render.patient import Drawing, PatientReport, PictureRow, spelt
from napari_brainseg.render.planes import tissue_levels

_MOST_SLICES = 2  # With no more, the page prints on two sheets.
_GAINED = 2


class _Focus(NamedTuple):
    """Something to look at: an axial slice, the (n, 3) voxels to enlarge, and any diameters."""

    name: str
    slice: int
    voxels: NDArray[Any]
    lines: Sequence[Image] = ()


class ChangePictures:
    """Draws the visits that are `shown`, by their places from 0. `report` is the last one's."""

    def __init__(self, change: Change, report: PatientReport, shown: Sequence[int]) -> None:
        self._change, self._report, self._shown = change, report, shown
        self._axial, self._last = report.description.axial, len(change.followed) - 1
        self._map = change.grid.to_core(change.labels)
        self._colours = label_colours(None, change.names)
        baseline = change.response_tables.baseline
        self._earlier = baseline if baseline < self._last else self._last - 1
        self._foci: list[_Focus] = []
        for focus in self._candidates():
            if all(focus.slice != other.slice for other in self._foci):
                self._foci.append(focus)
            if len(self._foci) == _MOST_SLICES:
                break

    def _candidates(self) -> Iterator[_Focus]:
        """New measurable nodules, the targets, other nodules, and the slice with most change."""
        change, axial = self._change, self._axial
        lesions = self._report.description.lesions
        latest = [each for each in change.response_tables.latest if each.reading.axis == axial]
        for each in sorted(
            latest, key=lambda x: (not x.reading.measurable, not x.new, not x.targets)
        ):
            ends = each.reading.diameters.ends
            index, lines = round(ends[0, 0, axial]), [] if each.rim else [*ends]
            if each.new and (each.reading.measurable or self._foci):
                yield _Focus("The new lesion", index, ends.reshape(-1, 3), lines)
            elif each.targets or each.reading.measurable:
                name = "The target lesion" if each.targets else "The measurable lesion"
                yield _Focus(name, index, self._around(lesions == each.lesion), lines)
        if change.kind == "lesions":
            rows = change.table[change.table["visit"] == self._last + 1]
            ids = "+".join(rows["ids"][rows["status"].str.contains("new|enlarging")]).split("+")
            gained = np.where(self._map == _GAINED, lesions, 0)
            sizes = np.bincount(gained[gained > 0], minlength=lesions.max() + 1)
            for id_ in sorted(map(int, filter(None, ids)), key=lambda id_: -sizes[id_]):
                voxels = np.argwhere(gained == id_ if sizes[id_] else lesions == id_)
                index = int(np.bincount(voxels[:, axial]).argmax())
                yield _Focus("The new or enlarging lesion that gained most", index, voxels)
        yield _Focus(
            "Where most has changed", change.most_changed_slices[axial], self._around(False)
        )

    def _around(self, lesion: Any) -> NDArray[Any]:
        """The voxels of a lesion, or else of all, with what has gone and any cavity."""
        described = self._report.description
        shown = (self._map > 0) & ((described.lesions == 0) | lesion | (not np.any(lesion)))
        return np.argwhere(shown if described.cavity is None else shown | described.cavity)

    @property
    def legend(self) -> dict[str, str]:
        """The colours of the change."""
        return {self._change.names[value]: colour for value, colour in self._colours.items()}

    @property
    def caption(self) -> str:
        """What `enlarged` shows."""
        focus = self._foci[0]
        return (
            f"{focus.name}: the same slice of visits {self._earlier + 1} and {self._last + 1}, "
            "without and with the outline. The earlier is aligned and resliced."
            + " White lines are its diameters now."
            * bool(focus.lines)
        )

    def _visit(self, at: int, contrast: str, index: int) -> tuple[str, LesionPictures]:
        """A visit's title and pictures, of which only one slice may be drawn.

        A visit that lacks the `contrast` shows its first instead.
        """
        visit, pictures = self._change.followed[at], self._report.contrasts[contrast]
        own = contrast if contrast in visit.scan.images else next(iter(visit.scan.images))
        title = f"Visit {at + 1}, {spelt(own)}"
        if at == self._last:
            return title, pictures
        to_core, shape = visit.scan.grid.to_core, list(self._map.shape)
        shape[self._axial] = 1
        points = np.indices(shape, np.float32).reshape(3, -1)
        points[self._axial] = index
        points = transform_points(visit.from_last, points)
        image, labels = to_core(visit.scan.images[own]), to_core(visit.labels.result.labels)
        colours = {value: PART_COLOURS[part] for value, part in visit.labels.meanings.items()}
        colours |= dict.fromkeys(visit.labels.cavity, PART_COLOURS[CAVITY])
        seen = in_bounds(points, image.shape)
        dark, tissue = tissue_levels(image)
        plane = np.where(seen, sample_linear(image.astype(np.float32), points), dark)
        drawn = sample_nearest(labels, points)
        drawn = drawn * (seen & select(drawn, list(colours)))
        window = head_window(image)
        if own == contrast:  # Healthy tissue is then as bright at every visit.
            like = tissue_levels(to_core(self._change.followed[-1].scan.images[own]))
            scale = (tissue - dark) / (like[1] - like[0])
            black, white = (dark + (level - like[0]) * scale for level in pictures.window)
            window = black, white
        plane, drawn = (np.broadcast_to(x.reshape(shape), self._map.shape) for x in (plane, drawn))
        return title, pictures.with_image(plane, window).with_labels(drawn, colours)

    def enlarged(self) -> list[PictureRow]:
        """For each contrast, the baseline and the last visit, without and then with labels."""
        focus, rows = self._foci[0], []
        square = self._report.slices.square_around(focus.voxels, focus.slice)
        for contrast in self._report.contrasts:
            outlined = [
                self._visit(at, contrast, focus.slice) for at in (self._earlier, self._last)
            ]
            panels = [*((title, each.without_labels()) for title, each in outlined), *outlined]
            draw = partial(side_by_side, panels, focus.slice, enlarge=square, lines=focus.lines)
            rows.append(PictureRow(len(panels), draw))
        return rows

    def _whole(self, focus: _Focus, visits: Sequence[int], *, dated: bool) -> PictureRow:
        panels = []
        for at in visits:
            title, pictures = self._visit(at, self._report.lead, focus.slice)
            panels.append((f"{title}\n{when(self._change.followed[at]) * dated}", pictures))
        panels.append(("Change", self._report.slices.with_labels(self._map, self._colours)))
        square = self._report.slices.square_around(focus.voxels, focus.slice)
        mark = square if dated and focus is self._foci[0] else None
        return PictureRow(len(panels), partial(side_by_side, panels, focus.slice, mark=mark))

    def slices(self) -> list[PictureRow]:
        """Whole slices at each visit, and the change in them."""
        return [self._whole(focus, self._shown, dated=True) for focus in self._foci]

    def ends(self) -> Drawing:
        """The first slice at the first visit and the last, and the change, with no date."""
        return lambda figure, font: self._whole(self._foci[0], (0, self._last), dated=False).draw(
            figure, font
        )
