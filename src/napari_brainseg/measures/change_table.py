"""The table of a change: sizes at each visit, their change, its error, and RANO's thresholds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import hypot, inf, isnan, log2, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.evaluate.nodules import MEASURABLE_ML, MEASURABLE_MM
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.head import Kind
from napari_brainseg.core.longitudinal.common_space import WATER_BRIGHT
from napari_brainseg.core.longitudinal.tracks import MOST_UNSEEN, Link, tracks_of
from napari_brainseg.core.progress import announce
from napari_brainseg.core.threads import in_parallel
from napari_brainseg.measures.criteria import PRODUCT, VOLUME, Criteria
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesions import Sizer
from napari_brainseg.measures.visit_labels import FollowedVisit

ALL = "all"
OUT_OF_VIEW = "out of view"
_REGIONS = ("lesions", "whole", "core", "enhancing")

# The error in a change of volume is a share of the voxels on the lesion's surface, by whether the
# visits were outlined together or apart, and a share of the change itself, which tends to read low.
# They were set on the gliomas of benchmarks/change_errors.py, and not on white-matter lesions.
_ERROR_TOGETHER, _ERROR_APART, _OF_CHANGE = 0.2, 0.6, 0.2
# The relative error of an automatic outline's product of diameters, as the head's tilt changes.
_PRODUCT_ERROR = 0.3
_MEASURABLE_MM2 = MEASURABLE_MM**2
# Trials in multiple sclerosis commonly call a plaque enlarging from half as large again.
_ENLARGING = 1.5
# No percentage is given for a rise by more than this factor from an unmeasurable size. Set by hand.
_MOST_FROM_SMALL = 3.0
DAYS_PER_MONTH = 365.25 / 12


class _Size(NamedTuple):
    """One region of some lesions at one visit. `surface` is the volume of its outer voxels.

    `product_error` is what the voxel size leaves uncertain in a user's labels, and otherwise NaN.
    """

    volume: float = nan
    surface: float = nan
    long: float = nan
    perpendicular: float = nan
    product: float = nan
    measurable: bool = False
    product_error: float = nan


def _sizes(visit: FollowedVisit, *, rano: bool) -> dict[str, list[_Size]]:
    """By region, the size of each of a visit's lesions and specks."""
    result, regions = visit.labels.result, visit.labels.regions
    labelling = Labelling(result.labels, result.grid, None, {})
    sizer, (voxel,) = Sizer(labelling, {}, visit.axial, rano), labelling.extent(1).values()
    labels, lesions = map(result.grid.to_core, (result.labels, result.lesions_and_specks.ids))
    sizes: dict[str, list[_Size]] = {region: [] for region in regions}
    enhancing = "enhancing" if "enhancing" in regions else list(regions)[-1]
    contrasted = enhancing == "enhancing" or "t1ce" in visit.scan.images
    slack = (
        np.delete(result.grid.core_spacing, visit.axial).max() / 2 if visit.labels.given else nan
    )
    for lesion, box in enumerate(ndi.find_objects(lesions), 1):
        for region, values in regions.items():
            sizer = replace(sizer, enhances=contrasted and region == enhancing)
            announce("Measuring the change")
            mask = select(labels[box], values) & (lesions[box] == lesion)
            solid = mask if visit.necrosis is None else mask & ~visit.necrosis[box]
            count, row = np.count_nonzero(mask), sizer.columns(solid.view(np.uint8))[0]
            surface = count - np.count_nonzero(ndi.binary_erosion(mask))
            lengths = row["long_mm"], row["perpendicular_mm"], row["product_mm2"]
            error = slack * np.nansum(lengths[:2])
            sizes[region].append(
                _Size(count * voxel, surface * voxel, *lengths, bool(row["measurable"]), error)
            )
    return sizes


def _cavity_volume(visit: FollowedVisit) -> float:
    result, values = visit.labels.result, visit.labels.cavity
    voxels = int(np.count_nonzero(select(result.labels, values)))
    (volume,) = Labelling(result.labels, result.grid, None, {}).extent(voxels).values()
    return volume if values else nan


def _summed(sizes: Sequence[_Size], targets: Sequence[_Size], *, sized: bool) -> _Size:
    """Several lesions as one. The diameters are the largest's, and the product the `targets`'."""
    largest = max(sizes, key=lambda size: size.volume, default=_Size())
    return _Size(
        sum(size.volume for size in sizes),
        sum(size.surface for size in sizes),
        largest.long,
        largest.perpendicular,
        float(np.nansum([size.product for size in targets])) if sized else nan,
        any(size.measurable for size in sizes),
        hypot(*(size.product_error for size in targets)),
    )


def _percent(now: float, then: float, measurable: float = 0) -> float:
    """NaN for a steep rise from under the `measurable` size, which a few voxels would decide."""
    steep = then < measurable and now > _MOST_FROM_SMALL * then
    return 100 * (now / then - 1) if then > 0 and not steep else nan


def crossed(now: float, baseline: float, nadir: float, limits: Criteria, minor: bool) -> str:
    """The threshold that a size crosses. Growth from the nadir goes before a fall from baseline."""
    # The tolerance keeps a change of exactly the threshold from falling short of it by rounding.
    if now > 0 and now >= nadir * (1 + limits.increase / 100) - 1e-9:
        return "increase"
    fall = -_percent(now, baseline) + 1e-9
    if fall >= limits.decrease:
        return "decrease"
    return "minor decrease" if minor and limits.minor and fall >= limits.minor else "none"


@dataclass(frozen=True)
class _TimeSeries:
    """One region of one track, or of all, over the visits.

    `apart` and `unseen` hold, for each step between visits, the share of the lesions that was
    outlined apart and that lay out of view. `measurable` is the least measurable volume.
    `days` are each visit's from the first, or NaN.
    """

    sizes: Sequence[_Size]
    apart: Sequence[float]
    unseen: Sequence[float]
    measurable: float
    days: Sequence[float]

    def is_enlarging(self, visit: int) -> bool:
        """Whether the volume has risen clearly, and beyond its error, since the visit before."""
        then, now = (self.sizes[at].volume for at in (visit - 1, visit))
        return now >= _ENLARGING * then and _percent(now, then) > self._error(visit - 1, visit)

    def _error(self, then: int, now: int) -> float:
        apart = max(self.apart[then:now])
        surface = (self.sizes[then].surface + self.sizes[now].surface) / 2
        error = surface * (_ERROR_TOGETHER + (_ERROR_APART - _ERROR_TOGETHER) * apart)
        was = self.sizes[then].volume
        error += _OF_CHANGE * abs(self.sizes[now].volume - was)
        return 100 * error / was if was else nan

    def _rates(self, visit: int, unit: str) -> dict[str, float]:
        """The growth since the visit before. Only a rise beyond its error has a doubling time."""
        then, now = (self.sizes[at].volume for at in (visit - 1, visit))
        days = self.days[visit] - self.days[visit - 1] or nan
        rose = _percent(now, then, self.measurable) > self._error(visit - 1, visit)
        return {
            f"growth_{unit}_per_month": (now - then) / days * DAYS_PER_MONTH,
            "doubling_days": days / log2(now / then) if rose else nan,
        }

    def columns(self, visit: int, unit: str, *, minor: bool) -> dict[str, Any]:
        size = self.sizes[visit]
        row: dict[str, Any] = {
            f"volume_{unit}": size.volume,
            "long_mm": size.long,
            "perpendicular_mm": size.perpendicular,
            "product_mm2": size.product,
            "measurable": size.measurable,
        }
        earlier = [at for at in range(visit) if not isnan(self.sizes[at].volume)]
        if not earlier or isnan(size.volume) or max(self.unseen[earlier[0] : visit]) > MOST_UNSEEN:
            return row
        first, least = earlier[0], min(earlier, key=lambda at: self.sizes[at].volume)
        baseline, nadir = self.sizes[first], self.sizes[least]
        least_product = min(self.sizes[at].product for at in earlier)
        row |= self._rates(visit, unit) | {
            f"change_{unit}": size.volume - baseline.volume,
            "product_percent": _percent(size.product, baseline.product, _MEASURABLE_MM2),
            "product_nadir_percent": _percent(size.product, least_product, _MEASURABLE_MM2),
        }
        for name, of_error, then in (("change", "error", first), ("nadir", "nadir_error", least)):
            percent = _percent(size.volume, self.sizes[then].volume, self.measurable)
            row[f"{name}_percent"] = percent
            row[f"{of_error}_percent"] = nan if isnan(percent) else self._error(then, visit)
        if size.product > 0 and not isnan(row["product_percent"]):
            ratio = size.product / baseline.product
            error = hypot(size.product_error, ratio * baseline.product_error) / baseline.product
            error = _PRODUCT_ERROR * (1 + ratio) / 2 if isnan(error) else error
            row["product_error_percent"] = 100 * error
        if unit == "ml":
            row["volume_threshold"] = row["product_threshold"] = "not measurable"
            # What is too small to measure has not increased, however small it once was.
            if (large := size.volume >= MEASURABLE_ML) or baseline.volume >= MEASURABLE_ML:
                volumes = size.volume, baseline.volume, nadir.volume if large else inf
                row["volume_threshold"] = crossed(*volumes, VOLUME, minor)
            if size.measurable or baseline.measurable:
                products = size.product, baseline.product, least_product if size.measurable else inf
                row["product_threshold"] = crossed(*products, PRODUCT, minor)
        return row


def _columns(unit: str, *, rano: bool, dated: bool) -> list[str]:
    names = ["lesion", "region", "visit", "name", *["date"] * dated, "days"]
    names += ["ids", "status", f"volume_{unit}"]
    names += [f"change_{unit}", "change_percent", "error_percent"]
    names += ["nadir_percent", "nadir_error_percent", f"growth_{unit}_per_month", "doubling_days"]
    names += ["long_mm", "perpendicular_mm", "product_mm2"]
    names += ["product_percent", "product_error_percent", "product_nadir_percent"]
    return names + ["measurable", "volume_threshold", "product_threshold"] * rano


class _RowBuilder:
    """Builds the rows. A track is one lesion over time: a list of its ids at each visit."""

    def __init__(self, visits: Sequence[FollowedVisit], links: Sequence[Link], kind: Kind) -> None:
        self.visits, self.links = visits, links
        self.rano, self.sized = kind == "tumour", visits[-1].labels.result.grid.sized
        self.unit = "ml" if self.sized else "px"
        # Voxels of no stated size are taken to be 1 mm wide.
        self.measurable = MEASURABLE_ML * (1 if self.sized else 1000)
        self.days = [nan if visit.days is None else visit.days for visit in visits]
        self.sizes = in_parallel(lambda visit: _sizes(visit, rano=self.rano), self.visits)
        self.wholes = [next(iter(sizes.values())) for sizes in self.sizes]
        self.tracks = tracks_of([len(each) for each in self.wholes], self.links)
        self.counts = [visit.labels.result.lesions_and_specks.count for visit in self.visits]
        self.shows_oedema = all(visit.scan.images.keys() & WATER_BRIGHT for visit in self.visits)

    def is_lesion(self, track: list[list[int]]) -> bool:
        """False for a track that is a speck at every visit, which only counts in the total."""
        return any(self._lesions_at(track, visit) for visit in range(len(track)))

    def _lesions_at(self, track: list[list[int]], visit: int) -> list[int]:
        return [id_ for id_ in track[visit] if id_ <= self.counts[visit]]

    def _share(self, track: list[list[int]], step: int, shares: Sequence[Image]) -> float:
        """The larger of two visits' shares of a track, given those of each lesion."""
        found = [0.0]
        for visit, each in enumerate(shares, step):
            if ids := track[visit]:
                volumes = [self.wholes[visit][id_ - 1].volume + 1e-9 for id_ in ids]
                found.append(float(np.average(each[ids], weights=volumes)))
        return max(found)

    def _at(self, track: list[list[int]], region: str, visit: int) -> list[_Size]:
        sizes = self.sizes[visit].get(region)
        return [sizes[id_ - 1] for id_ in track[visit]] if sizes else []

    def _status(self, track: list[list[int]], step: int, link: Link) -> str:
        if self._share(track, step, link.unseen) > MOST_UNSEEN:
            return OUT_OF_VIEW
        if len({next(iter(sizes)) for sizes in self.sizes[step : step + 2]}) > 1:
            return ""  # An outline with its oedema, and one without, have other pieces.
        # A speck that comes, goes, joins or leaves beside a lesion is no event.
        before, after = (self._lesions_at(track, at) or track[at] for at in (step, step + 1))
        return ", ".join(link.events(before, after)) or ("matched" if after else "absent")

    def _with_growth(self, status: str, series: _TimeSeries, visit: int, ids: list[int]) -> str:
        """A status with "enlarging" where it applies. RANO's thresholds judge a larger tumour."""
        if status not in ("matched", "merged", "split", "merged, split"):
            return status
        judged = self.rano and series.sizes[visit - 1].volume >= self.measurable
        extended = self.visits[visit].extended.intersection(ids)
        if judged or not (extended or series.is_enlarging(visit)):
            return status
        return "enlarging" if status == "matched" else f"enlarging, {status}"

    def rows(self, lesion: str, tracks: list[list[list[int]]]) -> Iterator[dict[str, Any]]:
        """The rows of one track, or of the total if `lesion` is `ALL`."""
        visits, steps = range(len(self.visits)), list(enumerate(self.links))
        joined = [[id_ for track in tracks for id_ in track[visit]] for visit in visits]
        given = [visit.labels.given for visit in self.visits]
        # A user's labels at both visits have the smaller error, as they do in the response.
        apart = [
            0.0 if given[at] and given[at + 1] else self._share(joined, at, link.changed)
            for at, link in steps
        ]
        unseen = [self._share(joined, at, link.unseen) for at, link in steps]
        statuses = ["baseline" if joined[0] else "absent"]
        statuses += [self._status(joined, at, link) for at, link in steps]
        for region in (name for name in _REGIONS if any(name in each for each in self.sizes)):
            # A lesion that is ever measurable is measured at every visit, however small it gets.
            targets = [
                track
                for track in tracks
                if lesion != ALL
                or not self.rano
                or any(size.measurable for at in visits for size in self._at(track, region, at))
            ]
            sizes = [
                _summed(
                    self._at(joined, region, at),
                    [size for track in targets for size in self._at(track, region, at)],
                    sized=self.sized,
                )
                if region in self.sizes[at]
                else _Size()
                for at in visits
            ]
            series = _TimeSeries(sizes, apart, unseen, self.measurable, self.days)
            for at, visit in enumerate(self.visits):
                status = self._with_growth(statuses[at], series, at, joined[at])
                ids = "" if lesion == ALL else "+".join(map(str, self._lesions_at(joined, at)))
                yield {
                    "lesion": lesion,
                    "region": region,
                    "visit": at + 1,
                    "name": visit.name,
                    "date": str(visit.day),
                    "days": self.days[at],
                    "ids": ids,
                    "status": status if lesion != ALL or status == OUT_OF_VIEW else "",
                    **series.columns(at, self.unit, minor=region == "whole" and self.shows_oedema),
                }


def change_table(
    visits: Sequence[FollowedVisit], links: Sequence[Link], kind: Kind
) -> pd.DataFrame:
    """One row per lesion, region and visit. Each of `links` joins a visit to the next."""
    builder = _RowBuilder(visits, links, kind)
    rows = list(builder.rows(ALL, builder.tracks))
    for number, track in enumerate(filter(builder.is_lesion, builder.tracks), 1):
        rows += builder.rows(str(number), [track])
    columns = _columns(builder.unit, rano=builder.rano, dated=bool(visits[0].day))
    frame = pd.DataFrame(rows, columns=columns)
    if any(visit.labels.cavity for visit in visits):
        cavities = frame["visit"].map(dict(enumerate(map(_cavity_volume, visits), 1)))
        frame[f"cavity_{builder.unit}"] = cavities.where(frame["lesion"] == ALL)
    # What a surgeon removed says nothing of the tumour's growth.
    resected = frame["visit"].isin([at for at, visit in enumerate(visits, 1) if visit.resected])
    frame.loc[resected, [f"growth_{builder.unit}_per_month", "doubling_days"]] = nan
    words = frame.filter(like="threshold").columns
    frame[words] = frame[words].astype(object).fillna("")
    return frame
