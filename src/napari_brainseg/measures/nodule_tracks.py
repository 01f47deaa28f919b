"""Each nodule from the baseline on: its size, its error, and whether it is a target or new."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import hypot, inf
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.nodules import (
    MEASURABLE_ML,
    Nodule,
    NoduleReading,
    find_nodules,
    nodule_ids,
    read_nodule,
)
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.longitudinal.common_space import WATER_BRIGHT
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.longitudinal.tracks import MOST_UNSEEN, link
from napari_brainseg.core.ndimage.morphology import touching
from napari_brainseg.core.progress import announce
from napari_brainseg.measures.criteria import METASTASES, VOLUME, Assessment, Criteria, axes_of
from napari_brainseg.measures.visit_labels import FollowedVisit

# The errors of one visit's sizes, which add in quadrature. A diameter's is half a voxel and, if the
# outline is automatic, this much more. Set by hand, as are the next two.
_OUTLINE_MM = 1.0
# The product of an irregular automatic outline also changes with the noise and the head's tilt.
_IRREGULAR_SHARE = 0.15
# A volume's is a share of the voxels on its surface, by whether the labels are the user's.
_SURFACE_SHARE = {True: 0.15, False: 0.25}


class VisitSeries(NamedTuple):
    """A patient's visits. Each of `pairs` joins one to the next."""

    visits: Sequence[FollowedVisit]
    pairs: Sequence[Pair]
    assessment: Assessment
    assessed: bool

    @property
    def baseline(self) -> int:
        """Its place from 0. By default it is the first visit, or the second after a resection."""
        if self.assessment.baseline is None:
            return int(self.visits[1].resected)
        names, places = zip(*((x.name, x.given_at) for x in self.visits), strict=True)
        return self.assessment.baseline_among(names, places)


class Size(NamedTuple):
    """A length, area or volume, and the error to expect in it either way."""

    value: float
    error: float


def summed(sizes: Sequence[Size]) -> Size:
    """The sum of sizes whose errors are independent."""
    return Size(sum(size.value for size in sizes), hypot(*(size.error for size in sizes)))


@dataclass(frozen=True, eq=False)
class Finding:
    """One nodule or rim at one visit.

    Attributes
    ----------
    number, lesion, piece : int
        Its id among the visit's nodules, and those of the lesion and the piece that it lies in.
    rim, irregular : bool
        As in `Nodule`.
    given : bool
        Whether the labels are the user's.
    slack : float
        The error of a diameter, in mm.
    targets : frozenset of int
        The target lesions that it continues, by their numbers at baseline.
    in_volume : bool
        Whether it is, or was, joined to a target, and so counts in the targets' volume.
    absorbed : tuple of Finding
        Other measurable nodules that have merged into this target, as they last were.
    new : bool
        Whether it has appeared since the baseline.
    smallest : NoduleReading, optional
        What it came from, at the earlier visit where that was narrowest.
    piece_ml, least_piece_ml : float
        The volume of its whole piece, and the least that this has been at an earlier visit.
    """

    number: int
    lesion: int
    piece: int
    rim: bool
    irregular: bool
    given: bool
    reading: NoduleReading
    plane: str
    slack: float
    product: Size
    volume: Size
    targets: frozenset[int] = frozenset()
    in_volume: bool = False
    absorbed: tuple["Finding", ...] = ()
    new: bool = False
    smallest: NoduleReading | None = None
    piece_ml: float = 0
    least_piece_ml: float = inf

    def size(self, rules: Criteria) -> Size:
        """What these criteria add up."""
        if rules is METASTASES:
            return Size(self.reading.diameters.long, self.slack)
        return self.volume if rules is VOLUME else self.product

    def counts(self, rules: Criteria) -> bool:
        """Whether it is in the targets' sum."""
        return self.in_volume if rules is VOLUME else bool(self.targets)


class Tissue(NamedTuple):
    """What is measured: a `region` of the labels, and whether that is what enhances."""

    region: str
    enhancing: bool

    def shown_at(self, visit: FollowedVisit) -> bool:
        """Automatic labels that are empty have every region, though no contrast may show it."""
        contrasts = {"t1ce"} if self.enhancing else set(WATER_BRIGHT)
        seen = visit.labels.given or bool(visit.scan.images.keys() & contrasts)
        return seen and (self.region in visit.labels.regions or not visit.labels.meanings)


def tissue_of(series: VisitSeries, baseline: int) -> Tissue:
    """What enhances, unless the tumour has not done so up to the baseline, or no scan shows it."""
    asked, visits = series.assessment, series.visits[baseline:]
    drawn = [visit.labels.regions for visit in visits if visit.labels.meanings]
    outer = next(iter((drawn or [visits[0].labels.regions])[0]))
    if asked.region == "whole":
        return Tissue(outer, False)
    contrasted = all("t1ce" in visit.scan.images for visit in visits)
    insisted = asked.region == "enhancing" or asked.rules is METASTASES
    if "enhancing" not in visits[0].labels.regions or (drawn and "enhancing" not in drawn[0]):
        inner = "core" if drawn and "core" in drawn[0] else outer
        enhances = insisted or "t1ce" in visits[0].scan.images
        return Tissue(inner if enhances else outer, enhances)
    if contrasted and all("core" in each for each in drawn) and {*map(tuple, drawn)} & {("core",)}:
        return Tissue("core", True)  # An outline in T1ce alone has no parts.
    enhanced = any(
        select(visit.labels.result.labels, visit.labels.regions.get("enhancing", ())).sum()
        * np.prod(visit.scan.grid.spacing)
        >= 1000 * MEASURABLE_ML
        for visit in series.visits[: baseline + 1]
    )
    if insisted or enhanced or not visits[0].scan.images.keys() & WATER_BRIGHT:
        return Tissue("enhancing", True)
    return Tissue(outer, False)


def nodules_at(
    visit: FollowedVisit, tissue: Tissue, rules: Criteria
) -> tuple[list[Nodule], Labels]:
    grid, regions = visit.scan.grid, visit.labels.regions
    labels = grid.to_core(visit.labels.result.labels)
    mask = select(labels, regions.get(tissue.region, ()))
    if rules is METASTASES and tissue.region == "enhancing" and mask.any():
        mask = touching(select(labels, regions["core"]), mask)  # with its necrotic centre
    elif rules is not METASTASES and tissue.enhancing and visit.necrosis is not None:
        mask = mask & ~visit.necrosis
    nodules = find_nodules(mask, grid.core_spacing, enhancing=tissue.enhancing)
    return nodules, nodule_ids(nodules, mask.shape)


def _finding(
    visit: FollowedVisit, number: int, nodule: Nodule, asked: Assessment, plane: str | None = None
) -> Finding:
    """Measure a nodule in the planes that were asked for, or in the one `plane` of its target."""
    announce("Measuring the nodules")
    grid, given = visit.scan.grid, visit.labels.given
    planes = axes_of(asked.plane, visit.axial)
    axes = [axis for axis in planes if plane in (None, planes[axis])]
    reading = read_nodule(nodule, grid.core_affine, axes, asked.rules.narrowest)
    slack = hypot(np.delete(grid.core_spacing, reading.axis).max() / 2, 0 if given else _OUTLINE_MM)
    error = slack * sum(reading.diameters[:2])
    error = hypot(error, _IRREGULAR_SHARE * reading.product * (nodule.irregular and not given))
    voxel = abs(float(np.linalg.det(grid.core_affine))) / 1000
    surface = nodule.voxels - np.count_nonzero(ndi.binary_erosion(nodule.mask))
    lesions = grid.to_core(visit.labels.result.lesions)[nodule.box][nodule.mask]
    return Finding(
        number,
        int(np.bincount(lesions).argmax()),
        nodule.piece,
        nodule.rim,
        nodule.irregular,
        given,
        reading,
        planes[reading.axis],
        slack,
        Size(reading.product, error),
        Size(nodule.voxels * voxel, _SURFACE_SHARE[given] * surface * voxel),
    )


def _with_targets(findings: list[Finding], asked: Assessment) -> list[Finding]:
    """The baseline's findings, of which the user's or else the largest measurable are targets."""
    measurable = [each for each in findings if each.reading.measurable]
    measurable.sort(key=lambda each: -each.size(asked.rules).value)
    numbers = [each.number for each in measurable]
    chosen = numbers[: asked.rules.most_targets] if asked.targets is None else asked.targets
    if wrong := [number for number in chosen if number not in numbers]:
        choices = f"Choose from {', '.join(map(str, sorted(numbers)))}." if numbers else "None is."
        raise InputError(
            f"A target must be a nodule that is measurable at baseline, and {wrong[0]} is not. "
            + choices
        )
    return [
        replace(each, targets=frozenset({each.number} & {*chosen}), in_volume=each.number in chosen)
        for each in findings
    ]


def _by_piece(findings: list[Finding]) -> list[Finding]:
    """A volume takes in a target's rim too, since the border between them is arbitrary."""
    if not findings:
        return []
    pieces = {each.piece for each in findings if each.in_volume}
    volumes = np.bincount([x.piece for x in findings], [x.volume.value for x in findings])
    return [
        replace(each, in_volume=each.piece in pieces, piece_ml=float(volumes[each.piece]))
        for each in findings
    ]


def _continued(found: Finding, earlier: Sequence[Finding]) -> Finding:
    """A finding with what it inherits from the `earlier` ones that share its tissue."""
    if not earlier:
        return replace(found, new=True)
    targets = frozenset(number for each in earlier for number in each.targets if not found.rim)
    absorbed = [other for each in earlier for other in each.absorbed]
    absorbed += [each for each in earlier if each.reading.measurable and not each.targets]
    widest = max(earlier, key=lambda each: each.reading.diameters.perpendicular)
    pieces = {each.piece: each.piece_ml for each in earlier}
    readings = filter(None, [widest.reading, widest.smallest])
    return replace(
        found,
        targets=targets,
        in_volume=any(each.in_volume for each in earlier),
        absorbed=tuple(absorbed) if targets else (),
        least_piece_ml=min(sum(pieces.values()), max(each.least_piece_ml for each in earlier)),
        new=all(each.new for each in earlier),
        smallest=min(readings, key=lambda reading: reading.diameters.perpendicular),
    )


def _obstacle(series: VisitSeries, tissue: Tissue, baseline: int, at: int) -> str:
    visit = series.visits[at]
    if not tissue.shown_at(visit):
        what = "enhancing tumour" if tissue.enhancing else "tumour on FLAIR or T2"
        return f"the {what} is not outlined at visit {at + 1}"
    if visit.doubted:
        return f"the outline at visit {at + 1} may be wrong, and must first be checked"
    for step in range(baseline + 1, at + 1):
        if series.visits[step].resected:
            return f"tumour was resected before visit {step + 1}. Name a baseline after the surgery"
        if not series.visits[step].comparable:
            return f"the comparison of visits {step} and {step + 1} may be wrong"
    return ""


def track_nodules(
    series: VisitSeries, tissue: Tissue, baseline: int, *, targeted: bool = True
) -> Iterator[list[Finding] | str]:
    """For each visit from the baseline on, its findings or why it cannot be assessed.

    Such a visit is passed over, so that what it misses does not look new at the next.
    """
    asked, visits = series.assessment, series.visits
    if obstacle := _obstacle(series, tissue, baseline, baseline):
        yield from [obstacle] * (len(visits) - baseline)
        return
    nodules, last_ids = nodules_at(visits[baseline], tissue, asked.rules)
    found = [_finding(visits[baseline], *each, asked) for each in enumerate(nodules, 1)]
    last, last_at = _by_piece(_with_targets(found, asked) if targeted else found), baseline
    yield last
    for at in range(baseline + 1, len(visits)):
        if obstacle := _obstacle(series, tissue, baseline, at):
            yield obstacle
            continue
        nodules, ids = nodules_at(visits[at], tissue, asked.rules)
        linked = link([last_ids, ids], *series.pairs[last_at:at])
        if any((unseen > MOST_UNSEEN).any() for unseen in linked.unseen):
            yield f"visits {last_at + 1} and {at + 1} do not both show all of the tumour"
            continue
        found = []
        for number, nodule in enumerate(nodules, 1):
            earlier = [last[old - 1] for old, new in sorted(linked.matches) if new == number]
            plane = next((each.plane for each in earlier if each.targets), None)
            found.append(_continued(_finding(visits[at], number, nodule, asked, plane), earlier))
        last, last_ids, last_at = _by_piece(found), ids, at
        yield last
