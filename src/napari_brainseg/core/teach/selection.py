"""Choosing a model's weight and threshold, and its scores and confidence, on held-out patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product
from statistics import fmean

import numpy as np

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.evaluate.overlap import Contingency, ratio
from napari_brainseg.core.evaluate.regions import Values
from napari_brainseg.core.teach.cross_validation import HeldOut
from napari_brainseg.core.teach.decision import Decision, expected_dice
from napari_brainseg.core.teach.stored import Calibration, Score
from napari_brainseg.core.teach.training_case import TrainingCase

# These values were set by hand.
_WEIGHTS, _THRESHOLDS = (1.0, 0.75, 0.5), (0.2, 0.3, 0.4, 0.5, 0.6)
_DEFAULT_THRESHOLD, _ADJUSTING_WEIGHT = 0.4, 0.75
# The L1 penalty on leaving the default weight and threshold, in Dice summed over cases.
_PENALTY = 0.15
# A few patients cannot fix the calibration's slope, so a ridge term pulls it towards a prior.
_PRIOR_SLOPE, _RIDGE, _SLOPE_LIMITS = 0.8, 0.1, (0.2, 1.2)
_UNTESTED = Calibration(intercept=0.05, slope=_PRIOR_SLOPE, absence=0.5)
# No two raters agree this closely, so such labels are the pipeline's own, hardly edited.
_COPIED_DICE = 0.995
# Within such an outline, specks alone lower a part's Dice to this.
_COPIED_PART_DICE = 0.95
# In a case's `agreement`, the key of the tumour pipeline's result for a slice.
SLICE_PIPELINE = "slice"


def matched_labels(agreements: Sequence[Contingency]) -> dict[int, int]:
    """The user's label for each of a pipeline's, if calling it so raises the pooled Dice."""
    parts = sorted({part for each in agreements for part in each.found[1:]})
    values = sorted({value for each in agreements for value in each.true[1:]})

    def pooled(found: Sequence[int], value: int) -> tuple[int, float]:
        counts = [each.confusion(found, [value]) for each in agreements]
        tp, fp, fn, _ = np.sum(counts, axis=0).tolist()
        return tp, 2 * tp / max(2 * tp + fp + fn, 1)

    best = {part: max(values, key=lambda value: pooled([part], value)) for part in parts if values}
    matched: dict[int, int] = {}
    for part in sorted(best, key=lambda part: -pooled([part], best[part])[1]):
        value = best[part]
        others = [each for each in matched if matched[each] == value]
        if pooled([*others, part], value)[1] > pooled(others, value)[1]:
            matched[part] = value
    return dict(sorted(matched.items()))


def built_in_dice(
    case: TrainingCase, pipeline: str, matched: Mapping[int, int], region: Values
) -> float:
    """The pipeline's Dice for some of the user's labels. NaN if neither side has any."""
    parts = [part for part, value in matched.items() if value in region]
    tp, fp, _, _ = case.agreement[pipeline].confusion(parts, region)
    return _dice(tp, tp + fp, case, region)


def _dice(hits: float, found: float, case: TrainingCase, region: Values) -> float:
    true = sum(case.label_voxels.get(value, 0) for value in region)
    return ratio(2 * min(hits, true), found + true)


def _taught_dice(tested: HeldOut, decision: Decision, regions: Sequence[Values]) -> list[float]:
    size = len(decision.values) + 1
    cells = tested.predicted(decision) * size + tested.classes
    counts = np.bincount(cells, tested.sample_weight, size * size).reshape(size, size)
    members = [np.isin([0, *decision.values], region) for region in regions]
    return [
        _dice(counts[inside][:, inside].sum(), counts[inside].sum(), tested.case, region)
        for inside, region in zip(members, regions, strict=True)
    ]


@dataclass(frozen=True)
class Selection:
    decision: Decision
    scores: list[Score]
    confidence: Calibration
    unedited: int


def select_decision(
    cases: Sequence[TrainingCase],
    held_out: Sequence[HeldOut],
    values: Values,
    regions: Mapping[str, Values],
    pipeline: str | None,
    matched: Mapping[int, int],
    *,
    adjusting: bool,
) -> Selection:
    """`regions` starts with all the labels together. `held_out` has every case, or none.

    When `adjusting` a good built-in result, that result usually keeps a share. Labels that are our
    own unedited output help to choose the decision, but set no score and no confidence.
    """
    default = _ADJUSTING_WEIGHT if adjusting else 1.0, _DEFAULT_THRESHOLD
    patients = np.array([case.patient for case in cases])

    def dice_of(name: str | None) -> Image:
        if name is None:
            return np.full((len(cases), len(regions)), np.nan)
        return np.array(
            [[built_in_dice(x, name, matched, each) for each in regions.values()] for x in cases]
        )

    built_in = baseline = dice_of(pipeline)
    if pipeline == "tumour" and SLICE_PIPELINE in cases[0].agreement:
        baseline = dice_of(SLICE_PIPELINE)
    unedited = baseline >= _COPIED_DICE
    if pipeline == "tissue":  # Any two labellings of a whole brain may share its outline.
        unedited &= unedited.all(axis=1, keepdims=True)
    unedited |= unedited[:, :1] & (baseline >= _COPIED_PART_DICE)
    unedited[[case.unedited for case in cases]] = True
    taught, decision, confidence = built_in * np.nan, Decision(values, matched, *default), _UNTESTED
    if held_out:
        settings = [*product(_WEIGHTS if pipeline else [1], _THRESHOLDS)]
        if pipeline:
            settings.append((0, 0.5))  # the built-in result alone
        decisions = [Decision(values, matched, *each) for each in settings]
        dice = np.array(
            [
                [_taught_dice(tested, each, list(regions.values())) for tested in held_out]
                if each.weight
                else built_in
                for each in decisions
            ]
        )
        mean_dice = np.nan_to_num(dice, nan=1).mean(axis=2)
        cost = _PENALTY * np.abs(np.subtract(settings, default)).sum(axis=1)

        def best(among: Image) -> int:
            return int(np.argmax(mean_dice[:, among].sum(axis=1) - cost))

        # A patient is scored with the decision that the others would have chosen.
        taught = np.array([dice[best(patients != one), at] for at, one in enumerate(patients)])
        decision = decisions[best(patients == patients)]
        if pipeline and np.nan_to_num(taught, nan=1).mean() < mean_dice[-1].mean():
            decision, taught = decisions[-1], built_in  # Never score below the built-in result.
        if independent := list(compress(held_out, ~unedited[:, 0])):
            confidence = _calibrated(independent, decision, taught[~unedited[:, 0], 0])
    taught, baseline = np.where(unedited, np.nan, [taught, baseline])
    scores = [
        _score(name, patients, taught[:, at], baseline[:, at]) for at, name in enumerate(regions)
    ]
    return Selection(decision, scores, confidence, int(unedited.any(axis=1).sum()))


def _score(region: str, patients: Image, taught: Image, built_in: Image) -> Score:
    """Each patient counts once, and only if the truth or a result has the region."""
    counted = ~(np.isnan(taught) & np.isnan(built_in))

    def by_patient(dice: Image) -> list[float]:
        if np.isnan(dice).all():
            return []
        dice = np.nan_to_num(dice, nan=1)
        return [dice[counted & (patients == p)].mean() for p in np.unique(patients[counted])]

    ours, theirs = by_patient(taught), by_patient(built_in)
    return Score(
        region=region,
        dice=_rounded(fmean(ours)) if ours else None,
        worst_dice=_rounded(min(ours)) if ours else None,
        built_in_dice=_rounded(fmean(theirs)) if theirs else None,
        patients=len(ours),
    )


def _rounded(dice: float) -> float:
    return round(float(dice), 4)


def _calibrated(held_out: Sequence[HeldOut], decision: Decision, dice: Image) -> Calibration:
    """A line from the Dice that a result's own probabilities predict to the Dice that it had."""
    expected, empty = np.zeros(len(held_out)), np.zeros(len(held_out), bool)
    for at, tested in enumerate(held_out):
        found = tested.predicted(decision)
        expected[at] = expected_dice(tested.probabilities[0], found, tested.sample_weight)
        empty[at] = not np.any(found * tested.sample_weight)
    no_truth = np.array([not tested.case.label_voxels for tested in held_out])
    prior = (no_truth.sum() + 0.5) / (len(no_truth) + 1)
    absence = (np.sum(no_truth & empty) + prior) / (empty.sum() + 1)
    if empty.all():
        return Calibration(intercept=0, slope=0, absence=absence)
    x, y = expected[~empty], np.nan_to_num(dice[~empty])
    spread = x - x.mean()
    slope = np.clip(
        (spread @ y + _RIDGE * _PRIOR_SLOPE) / (spread @ spread + _RIDGE), *_SLOPE_LIMITS
    )
    return Calibration(intercept=y.mean() - slope * x.mean(), slope=slope, absence=absence)
