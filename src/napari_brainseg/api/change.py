"""How one patient's lesions changed from visit to visit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.doubts import Doubt, doubts_in
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.evaluate.regions import CHANGE
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import Kind
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.longitudinal.tracks import Link
from napari_brainseg.core.registration.sampling import (
    resample_affine,
)
from napari_brainseg.layers.adding import LayerData, add, labels_layer, with_legend
from napari_brainseg.measures.criteria import Assessment
from napari_brainseg.measures.visit_labels import FollowedVisit
from napari_brainseg.render.colours import label_colours
from napari_brainseg.render.planes import tissue_levels

if TYPE_CHECKING:
    import pandas as pd

    from napari_brainseg.measures.response import ResponseTables

# What each value of a change counts for in choosing a slice.
_SLICE_WEIGHTS = np.array([0, 1, 3, 3], np.uint8)


@dataclass(frozen=True, eq=False, repr=False)
class Change:
    """What `follow` returns for one patient.

    Attributes
    ----------
    labels : (M, N, P) ndarray of uint8
        From the first visit to the last, on the last one's grid: 1 in both, 2 new or grown,
        3 gone or shrunk.
    kind : {"tumour", "lesions"}
    notes : tuple of str
        What was assumed, and the `doubts`.
    """

    labels: Labels
    kind: Kind
    notes: tuple[str, ...]
    followed: Sequence[FollowedVisit]
    links: Sequence[Link]
    pairs: Sequence[Pair]
    assessment: Assessment = field(default_factory=Assessment)

    @property
    def visits(self) -> tuple[Result, ...]:
        """Every visit's labels, each on its own grid."""
        return tuple(each.labels.result for each in self.followed)

    @property
    def before(self) -> Result:
        """The first visit's labels."""
        return self.visits[0]

    @property
    def after(self) -> Result:
        """The last visit's labels."""
        return self.visits[-1]

    @property
    def days(self) -> tuple[int, ...] | None:
        """Each visit's days from the first, if they all have a date."""
        return tuple(each.days for each in self.followed if each.days is not None) or None

    @property
    def dates(self) -> tuple[date, ...] | None:
        """Each visit's date, if you gave them or asked for them with ``show_dates``."""
        return tuple(each.day for each in self.followed if each.day) or None

    @property
    def grid(self) -> Grid:
        """That of the last visit."""
        return self.after.grid

    @property
    def names(self) -> dict[int, str]:
        """What each value of `labels` means."""
        return dict(CHANGE)

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """Why a person should check this change. Empty if nothing stood out."""
        return doubts_in(self.notes)

    @property
    def paths(self) -> tuple[Path, ...]:
        """The input files, which `save` never replaces."""
        return tuple(dict.fromkeys(path for visit in self.visits for path in visit.paths))

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row per lesion, region and visit. The lesion ``all`` comes first.

        A ``lesion`` is a group of lesions that ever share tissue, and ``ids`` are theirs in that
        visit's `Result.lesions`. Its diameters are those of its largest member. The total's
        product sums the lesions that are measurable at any visit.

        A tumour is ``enlarging`` only from under 0.5 mL. A size that more than triples from under
        0.5 mL or 100 mm² has no percentage. No change is given if over 5% of the lesions lie
        beyond another visit's view. An outline in T1ce alone is compared with the other visits'
        ``core``. Scans without a voxel size must share one grid, and have volumes in ``_px``.

        The ``_threshold`` columns hold ``increase``, ``decrease``, ``minor decrease``, ``none`` or
        ``not measurable``. They weigh no error, target or new lesion, as `response` does.
        """
        from napari_brainseg.measures.change_table import change_table

        return change_table(self.followed, self.links, self.kind)

    @cached_property
    def resection(self) -> "pd.DataFrame":
        """For each region, its volume before and after surgery, and the extent of resection.

        It has no rows unless a visit's labels hold a cavity where the visit before had tumour.
        """
        from napari_brainseg.measures.resection import resection_table

        return resection_table(self.followed, self.table)

    @property
    def assessed(self) -> bool:
        """Whether response criteria apply: to a tumour, or where they were asked for."""
        return self.grid.sized and (self.kind == "tumour" or self.assessment.criteria is not None)

    @property
    def response(self) -> "pd.DataFrame":
        """One row per visit, with its ``imaging_response`` and the ``reason``.

        The response is CR, PR, MR, SD or PD, or else empty. Steroids, clinical status and
        confirmation are not weighed.

        ``targets`` are the targets' nodule numbers at this visit, and ``target_sum`` is their
        size in ``unit``. ``baseline_percent`` and ``nadir_percent`` are its changes, and
        ``error_percent`` is the error of the first. ``new_measurable`` counts the measurable
        lesions that are new since baseline.

        A target that splits is the sum of its pieces, and its volume includes any rim that it is
        joined to. A doubted visit is never the nadir. Labels of the kind ``lesions`` are assessed
        only if ``criteria`` are named.
        """
        return self.response_tables.response

    @property
    def nodules(self) -> "pd.DataFrame":
        """What `response` rests on: one row per nodule or rim, and visit from the baseline on.

        ``status`` is target, non-target or new. ``target`` is a target's number at baseline.
        """
        return self.response_tables.nodules

    @cached_property
    def response_tables(self) -> "ResponseTables":
        """`response` and `nodules`, with what a report draws of them."""
        from napari_brainseg.measures.nodule_tracks import VisitSeries
        from napari_brainseg.measures.response import response_tables

        series = VisitSeries(self.followed, self.pairs, self.assessment, self.assessed)
        return response_tables(series)

    def reassess(self, **choices: Any) -> "Change":
        """The same outlines with other choices for the `response`.

        They are `follow`'s ``criteria``, ``baseline``, ``targets``, ``plane`` and ``region``.
        """
        change = replace(self, assessment=replace(self.assessment, **choices))
        _ = change.response  # A wrong baseline or target is refused here.
        return change

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `labels` on the last visit's grid, in the format that the ending names."""
        from napari_brainseg.files.writing import write_labels

        keep = self.paths
        write_labels(path, self.labels, self.grid, names=CHANGE, overwrite=overwrite, inputs=keep)

    def add_to(self, viewer: Any) -> Any:
        """Add `labels` to a napari viewer, over the last visit, and return the layer."""
        return add(viewer, change_layer(self))

    @property
    def contrast(self) -> str:
        """The last visit's image that shows the change best, and if possible one that all have."""
        last = self.followed[-1].scan.images
        shared = [name for name in last if all(name in x.scan.images for x in self.followed)]
        enhances = any(
            select(each.labels.result.labels, each.labels.regions.get("enhancing", ())).any()
            for each in self.followed
        )
        return "t1ce" if enhances and "t1ce" in shared else (shared or list(last))[0]

    @property
    def most_changed_slices(self) -> tuple[int, ...]:
        """Along each of the core's axes, the slice that shows most of the change."""
        labels = self.grid.to_core(self.labels)
        weights = np.take(_SLICE_WEIGHTS, labels)
        if not weights.any():
            return tuple(size // 2 for size in labels.shape)
        return tuple(int(weights.sum(tuple({0, 1, 2} - {axis})).argmax()) for axis in range(3))

    def aligned(self, visit: int, contrast: str | None = None) -> tuple[Scan, Result]:
        """One contrast and the labels of a visit, from 0, moved rigidly onto the last one's grid.

        The image is also given that one's brightness. They are for display.
        Resampling changes a volume, so measure `visits` instead.
        """
        own, grid = self.followed[visit], self.grid
        scan, result = own.scan, own.labels.result
        contrast = contrast or next(iter(scan.images))
        image = scan.images[contrast]
        if own is not self.followed[-1]:
            shape = grid.to_core(self.labels).shape
            image = np.nan_to_num(scan.grid.to_core(image))
            image = grid.from_core(resample_affine(image, own.from_last, shape))
            images = self.followed[-1].scan.images
            image = _match_brightness(
                image, images[contrast if contrast in images else self.contrast]
            )
            labels = scan.grid.to_core(result.labels)
            labels = ndi.affine_transform(
                labels, own.from_last, 0, shape, order=0, mode="grid-constant"
            )
            result = Result(grid.from_core(labels), grid, result.kind, result.names, result.name)
        return Scan({contrast: image}, grid, scan.name, paths=scan.paths), result

    def _repr_png_(self) -> bytes:
        from napari_brainseg.render.previews import preview_png

        under, title = self.followed[-1].scan.images[self.contrast], f"{self.after.name}: change"
        return preview_png(
            title, self.grid, {"": under}, self.labels, names=CHANGE, doubts=self.doubts
        )

    def __repr__(self) -> str:
        return f"<Change: {self.kind} over {len(self.followed)} visits, to {self.after.name!r}>"


def _match_brightness(image: Image, like: NDArray[Any]) -> Image:
    """An image with the darkest value and the typical tissue of another."""
    (dark, tissue), (wanted_dark, wanted) = map(tissue_levels, (image, like))
    return (image - dark) * ((wanted - wanted_dark) / (tissue - dark)) + wanted_dark


def change_layer(change: Change) -> LayerData:
    """A change's labels, named and coloured by their meaning."""
    paths = [str(path) for path in change.paths]
    name = f"{change.after.name} change"
    layer = labels_layer(change.labels, change.grid, name, names=change.names, paths=paths)
    return with_legend(layer, CHANGE, label_colours(None, CHANGE))
