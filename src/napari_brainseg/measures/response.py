"""The imaging response at each visit, with its reason. docs/response.md states the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import hypot, nan
from typing import Any, NamedTuple

import pandas as pd

from napari_brainseg.core.evaluate.nodules import MEASURABLE_ML
from napari_brainseg.measures.criteria import METASTASES, PRODUCT, VOLUME, Criteria
from napari_brainseg.measures.findings import listed
from napari_brainseg.measures.nodule_tracks import (
    Finding,
    Size,
    Tissue,
    VisitSeries,
    summed,
    tissue_of,
    track_nodules,
)

RESPONSE_NAMES = {
    "CR": "Complete response",
    "PR": "Partial response",
    "MR": "Minor response",
    "SD": "Stable disease",
    "PD": "Progressive disease",
}
CAVEAT = (
    "This is an imaging response, not a clinical response: steroids, clinical status and "
    "confirmation by a later scan are not weighed."
)
# Less growth, or a smaller new metastasis, is not called progression. It is half of what is
# measurable, and was set by hand.
_CLEAR_MM = 5.0
# In an irregular tumour, a change of diameters counts only if the volume shows this share of it.
# Set by hand: one unchanged glioblastoma's product fell by 45% when the head was tilted.
_BORNE_OUT = 0.25
_FOR_A_READER = "A reader must judge whether that is unequivocal progression"
_COLUMNS = [
    *("visit", "name", "days", "imaging_response", "reason", "criteria", "region", "targets"),
    *("target_sum", "unit", "baseline_percent", "nadir_percent", "error_percent"),
    *("new_measurable", "caveat"),
]
_NODULE_COLUMNS = [
    *("visit", "name", "nodule", "lesion", "status", "target", "rim", "measurable", "plane"),
    *("long_mm", "perpendicular_mm", "product_mm2", "volume_ml"),
]


class VisitResponse(NamedTuple):
    """A key of `RESPONSE_NAMES` or else empty, and why."""

    response: str
    reason: str


class ResponseTables(NamedTuple):
    """`Change.response` and `Change.nodules`, the baseline's place, and the last findings."""

    response: pd.DataFrame
    nodules: pd.DataFrame
    baseline: int
    latest: Sequence[Finding]


def _withheld(why: str) -> VisitResponse:
    return VisitResponse("", f"No response is given, because {why}.")


def _above(size: Size, reference: Size, percent: float) -> bool | None:
    """Whether a size is above a reference changed by `percent`. None within their errors."""
    ratio = 1 + percent / 100
    excess = size.value - ratio * reference.value
    return None if abs(excess) < hypot(size.error, ratio * reference.error) else excess > 0


def _percent(size: Size, reference: Size) -> float:
    return 100 * (size.value / reference.value - 1) if reference.value else nan


def _across(finding: Finding) -> str:
    return "{:.0f} × {:.0f} mm".format(*finding.reading.diameters[:2])


def _has_grown(finding: Finding) -> bool:
    return finding.piece_ml - finding.least_piece_ml >= _BORNE_OUT * finding.volume.value


def _other_lesions(
    findings: Sequence[Finding], rules: Criteria, adjective: str
) -> VisitResponse | None:
    """Progression outside the targets, or a reason why it cannot be ruled out."""
    sure: list[str] = []
    unsure: list[str] = []
    for each in (each for each in findings if not each.targets):
        reading, was = each.reading, each.smallest
        if each.new and rules is METASTASES:
            clear = reading.diameters.long >= _CLEAR_MM
            said = f"a new {adjective}lesion of {_across(each)}"
            (sure if clear else unsure).append(said + " is too small to be sure of" * (not clear))
            continue
        if each.new and each.rim and each.volume.value >= MEASURABLE_ML:
            rim = f"a rim of {each.volume.value:.1f} mL is new or has moved, and is not measurable"
            unsure.append(f"{rim}. {_FOR_A_READER}")
        if each.new:
            said = f"a new {adjective}lesion of {_across(each)}"
        elif (
            was
            and not each.counts(rules)
            and reading.diameters.perpendicular - was.diameters.perpendicular >= _CLEAR_MM
            and (
                not was.measurable or reading.product >= (1 + PRODUCT.increase / 100) * was.product
            )
        ):
            origin = "a non-target lesion" if was.measurable else "non-measurable disease"
            said = f"a nodule of {_across(each)}, grown from {origin},"
        else:
            continue
        if abs(reading.margin) < each.slack:
            unsure.append(f"{said} is within its error of being measurable")
        elif reading.measurable and each.irregular and not each.new and not _has_grown(each):
            unsure.append(f"{said} has not added to the volume. {_FOR_A_READER}")
        elif reading.measurable:
            sure.append(said.removesuffix(",").replace("a new", "a new measurable"))
    if sure:
        return VisitResponse("PD", f"There is {' and '.join(sure)}.")
    return _withheld(unsure[0]) if unsure else None


@dataclass(frozen=True)
class _Burden:
    """One visit's tumour as some criteria add it up.

    `enhancing` is what enhances in a tumour that is measured on FLAIR or T2.
    """

    visit: int
    findings: Sequence[Finding]
    enhancing: Sequence[Finding]
    rules: Criteria

    @property
    def new(self) -> list[Finding]:
        return [each for each in (*self.findings, *self.enhancing) if each.new]

    @property
    def targets(self) -> list[Finding]:
        return [each for each in self.findings if each.targets]

    @property
    def size(self) -> Size:
        """The targets' sum. What has merged into them is no growth, so it adds to the error."""
        rules = self.rules
        value, error = summed([each.size(rules) for each in self.findings if each.counts(rules)])
        absorbed = {
            other for each in self.targets for other in each.absorbed if not other.counts(rules)
        }
        return Size(value, error + sum(each.size(rules).value for each in absorbed))

    @property
    def volume(self) -> Size:
        """That of the targets and their rims."""
        return summed([each.volume for each in self.findings if each.in_volume])

    def bears_out(self, earlier: "_Burden") -> bool:
        """Whether the volume has moved with the targets' size, as far as that is in question."""
        irregular = any(each.irregular for each in (*self.targets, *earlier.targets))
        if self.rules is VOLUME or not (irregular and earlier.size.value):
            return True
        own = sum(each.volume.value for each in earlier.targets)
        expected = own * (self.size.value / earlier.size.value - 1)
        return (self.volume.value - earlier.volume.value) / expected >= _BORNE_OUT

    def rest(self, *, joined: bool) -> Size:
        """The volume that is not in the sum, with or without what is `joined` to a target."""
        others = (
            x for x in self.findings if not x.counts(self.rules) and (joined or not x.in_volume)
        )
        return summed([each.volume for each in (*others, *self.enhancing)])

    @property
    def amount(self) -> str:
        return f"{self.size.value:,.{int(self.rules is VOLUME)}f} {self.rules.unit}"

    def against(self, other: "_Burden", name: str) -> str:
        """Such as "32% above the nadir (400 mm² at visit 2)"."""
        percent = _percent(self.size, other.size)
        moved = f"{abs(percent):,.0f}% {'above' if percent > 0 else 'below'}"
        moved = "up from" if not other.size.value else moved if round(percent) else "unchanged from"
        return f"{moved} {name} ({other.amount} at visit {other.visit})"


def _by_targets(now: _Burden, baseline: _Burden, nadir: _Burden, tissue: Tissue) -> VisitResponse:
    rules, what = now.rules, "enhancing tumour" if tissue.enhancing else "tumour on FLAIR or T2"
    if not baseline.targets:
        return VisitResponse(
            "SD", f"No {what} was measurable at baseline, and none has progressed."
        )
    if not now.findings:
        return VisitResponse("CR", f"No {what} remains.")
    if not nadir.findings:
        return _withheld(f"{what} has reappeared since visit {nadir.visit}, but is not measurable")
    if not now.size.value and now.bears_out(baseline):
        return VisitResponse("PR", f"The target lesions have resolved, but other {what} remains.")
    said = f"target lesions' {rules.quantity} is {now.amount}, {now.against(baseline, 'baseline')}"
    if nadir is not baseline:
        said += f" and {now.against(nadir, 'the nadir')}"

    def near(threshold: str) -> VisitResponse:
        return _withheld(f"the {said}, which is within its error of the threshold of {threshold}")

    def disagree(earlier: _Burden) -> VisitResponse:
        return _withheld(
            f"the diameters of an irregular tumour disagree with its volume. The {said}, but "
            f"their volume went from {earlier.volume.value:.1f} to {now.volume.value:.1f} mL"
        )

    def unless_contradicted(response: str, earlier: _Burden) -> VisitResponse:
        return (
            VisitResponse(response, f"The {said}.") if now.bears_out(earlier) else disagree(earlier)
        )

    # A few voxels would decide the growth of what is too small to measure.
    if rules is METASTASES:
        large = now.size.value - nadir.size.value >= _CLEAR_MM
    else:
        large = any(each.reading.measurable for each in now.targets)
        large |= rules is VOLUME and now.size.value >= MEASURABLE_ML
    if large and (grown := _above(now.size, nadir.size, rules.increase)) is not False:
        return unless_contradicted("PD", nadir) if grown else near(f"+{rules.increase}%")
    for response, fall in ("PR", rules.decrease), ("MR", not tissue.enhancing and rules.minor):
        if fall and (above := _above(now.size, baseline.size, -fall)) is not True:
            return near(f"−{fall}%") if above is None else unless_contradicted(response, baseline)
    if large and (irregular := [each for each in now.targets if each.irregular]):
        if swollen := _above(now.volume, nadir.volume, VOLUME.increase):
            return disagree(nadir)
        # In thick slices, automatic diameters have stayed level while an expert's rose by half.
        if swollen is None and not all(each.given for each in irregular):
            return _withheld(
                f"the tumour is irregular, and its volume does not rule out progression. The "
                f"{said}. Their volume went from {nadir.volume.value:.1f} to "
                f"{now.volume.value:.1f} mL, which is within its error of +{VOLUME.increase}%"
            )
    return VisitResponse("SD", f"The {said}.")


def _response_at(burdens: Sequence[_Burden], tissue: Tissue) -> VisitResponse:
    """At the last of some visits, of which the first is the baseline."""
    *earlier, now = burdens
    nadir = min(earlier, key=lambda each: (each.size.value, bool(each.findings)))
    targets = _by_targets(now, earlier[0], nadir, tissue)
    found = [
        _other_lesions(now.findings, now.rules, "enhancing " * tissue.enhancing),
        _other_lesions(now.enhancing, PRODUCT, "enhancing "),
    ]
    others = [each for each in found if each]
    if progression := [each.reason for each in (*others, targets) if each.response == "PD"]:
        return VisitResponse("PD", " ".join(progression))
    if others or not targets.response:
        return [*others, targets][0]
    # The border between a measurable target and its rim is arbitrary, so they were judged together.
    joined = not any(each.reading.measurable for each in now.targets)
    rest, least = now.rest(joined=joined), min(each.rest(joined=joined) for each in earlier)
    if rest.value - least.value >= MEASURABLE_ML and _above(rest, least, VOLUME.increase):
        return _withheld(
            f"tumour that is not measured as a target has grown from {least.value:.1f} to "
            f"{rest.value:.1f} mL. {_FOR_A_READER}"
        )
    if new := len(now.new):
        small = f"{new} new foci are" if new > 1 else "A new focus is"
        return targets._replace(reason=f"{targets.reason} {small} not measurable.")
    return targets._replace(reason=f"{targets.reason} There is no new lesion.")


def _baseline_in_words(baseline: _Burden, tissue: Tissue) -> str:
    where = "enhancing" if tissue.enhancing else "FLAIR or T2"
    if not (targets := baseline.targets):
        return f"Baseline, with no measurable {where} lesion."
    lesions = f"{len(targets)} {where} target lesion{'s' * (len(targets) > 1)}"
    total = f"The {baseline.rules.quantity} is {baseline.amount}."
    return f"Baseline, with {lesions} of {listed([*map(_across, targets)])}. {total}"


def _columns(burdens: Sequence[_Burden]) -> dict[str, Any]:
    *earlier, now = burdens
    row: dict[str, Any] = {
        "targets": "+".join(str(each.number) for each in now.targets),
        "target_sum": now.size.value if burdens[0].targets else nan,
    }
    if earlier:
        first, least = earlier[0].size, min(each.size for each in earlier)
        row["new_measurable"] = sum(each.reading.measurable for each in now.new)
        row["baseline_percent"] = _percent(now.size, first)
        row["nadir_percent"] = _percent(now.size, least)
        if first.value:
            error = hypot(now.size.error, first.error * now.size.value / first.value)
            row["error_percent"] = 100 * error / first.value
    return row


def _nodule_row(each: Finding) -> dict[str, Any]:
    return {
        "nodule": each.number,
        "lesion": each.lesion,
        "status": "target" if each.targets else "new" if each.new else "non-target",
        "target": "+".join(map(str, sorted(each.targets))),
        "rim": each.rim,
        "plane": each.plane,
        **each.reading.columns(),
        "volume_ml": each.volume.value,
    }


def _visits(
    series: VisitSeries,
) -> Iterator[tuple[VisitResponse, dict[str, Any], Sequence[Finding]]]:
    """For each visit, its response, its other columns and its findings."""
    asked, visits = series.assessment, series.visits
    if not series.assessed:
        why = (
            "RANO is for tumours" if visits[0].scan.grid.sized else "the scans state no voxel size"
        )
        yield from [(_withheld(why), {}, [])] * len(visits)
        return
    start = series.baseline
    yield from [(VisitResponse("", "Before the baseline."), {}, [])] * start
    tissue, rules = tissue_of(series, start), asked.rules
    named = {"criteria": rules.title, "unit": rules.unit, "caveat": CAVEAT}
    named["region"] = "enhancing" if tissue.enhancing else "whole"
    uptake: Sequence[list[Finding] | str] = [""] * len(visits)
    if not tissue.enhancing:
        uptake = list(track_nodules(series, Tissue("enhancing", True), start, targeted=False))
    burdens = []
    for step, findings in enumerate(track_nodules(series, tissue, start)):
        if isinstance(findings, str):
            yield _withheld(findings), named, []
            continue
        also = uptake[step]
        enhancing = [] if isinstance(also, str) else also
        burdens.append(_Burden(start + step + 1, findings, enhancing, rules))
        if step:
            response = _response_at(burdens, tissue)
        else:
            response = VisitResponse("", _baseline_in_words(burdens[0], tissue))
        yield response, named | _columns(burdens), findings


def response_tables(series: VisitSeries) -> ResponseTables:
    """Assess every visit."""
    rows, nodules = [], []
    for at, (assessed, columns, findings) in enumerate(_visits(series)):
        visit = {"visit": at + 1, "name": series.visits[at].name}
        words = dict.fromkeys(("criteria", "region", "targets", "unit", "caveat"), "")
        said = {"imaging_response": assessed.response, "reason": assessed.reason}
        days = series.visits[at].days
        rows.append(visit | {"days": nan if days is None else days} | said | words | columns)
        nodules += [visit | _nodule_row(each) for each in findings]
    response = pd.DataFrame(rows, columns=_COLUMNS).astype({"new_measurable": "Int64"})
    measured = pd.DataFrame(nodules, columns=_NODULE_COLUMNS)
    return ResponseTables(response, measured, series.baseline, findings)
