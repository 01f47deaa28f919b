"""Choosing how a model decides, and what to expect of it, from patients that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product
from statistics import fmean

import numpy as np

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.evaluate.overlap import Contingency
from napari_brainseg.core.evaluate.regions import Values
from napari_brainseg.core.teach.learning import HeldOut
from napari_brainseg.core.teach.lesson import Lesson
from napari_brainseg.core.teach.rule import Decision, expected_dice
from napari_brainseg.core.teach.stored import Confidence, Score

_WEIGHTS, _CUTS = (1.0, 0.75, 0.5), (0.2, 0.3, 0.4, 0.5, 0.6)
_USUAL_CUT = 0.4
# The Dice, summed over patients, that it takes to move the weight or the cut by 1 from the usual.
_INERTIA = 0.15
# A few patients cannot tell the confidence's slope, so the usual one gets this weight.
_USUAL_SLOPE, _FIRMNESS = 0.8, 0.1
_ALONE = Confidence(intercept=0.05, slope=_USUAL_SLOPE, absence=0.5)
# No two people agree this closely, so such labels are the pipeline's own, hardly touched.
_COPIED = 0.995
# Within such an outline, a part differs this much by its specks alone.
_COPIED_PART = 0.95
# In a lesson's `agreement`, the tumour pipeline's answer for a slice, where it is not the start.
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
    lesson: Lesson, pipeline: str, matched: Mapping[int, int], region: Values
) -> float:
    """The pipeline's Dice for some of the user's labels. NaN if neither side has any."""
    parts = [part for part, value in matched.items() if value in region]
    tp, fp, _, _ = lesson.agreement[pipeline].confusion(parts, region)
    return _dice(tp, tp + fp, lesson, region)


def _dice(hits: float, found: float, lesson: Lesson, region: Values) -> float:
    true = sum(lesson.sizes.get(value, 0) for value in region)
    return 2 * min(hits, true) / (found + true) if found + true else np.nan


def _taught_dice(trial: HeldOut, decision: Decision, regions: Sequence[Values]) -> list[float]:
    size = len(decision.values) + 1
    cells = decision.numbers(decision.blended(trial.chances, trial.features)) * size + trial.numbers
    counts = np.bincount(cells, trial.counts, size * size).reshape(size, size)
    members = [np.isin([0, *decision.values], region) for region in regions]
    return [
        _dice(counts[inside][:, inside].sum(), counts[inside].sum(), trial.lesson, region)
        for inside, region in zip(members, regions, strict=True)
    ]


@dataclass(frozen=True)
class Validation:
    decision: Decision
    scores: list[Score]
    confidence: Confidence
    unedited: int


def validated(
    lessons: Sequence[Lesson],
    trials: Sequence[HeldOut],
    values: Values,
    regions: Mapping[str, Values],
    pipeline: str | None,
    matched: Mapping[int, int],
    *,
    adjusting: bool,
) -> Validation:
    """`regions` starts with all the labels together. There is a trial of each lesson, or none.

    When `adjusting` a good built-in answer, that answer usually keeps a share. Labels that are our
    own unedited output help to choose the decision, but set no score and no confidence.
    """
    usual = 0.75 if adjusting else 1.0
    patients = np.array([lesson.patient for lesson in lessons])

    def dice_of(answer: str | None) -> Image:
        if answer is None:
            return np.full((len(lessons), len(regions)), np.nan)
        return np.array(
            [
                [built_in_dice(x, answer, matched, each) for each in regions.values()]
                for x in lessons
            ]
        )

    built_in = rival = dice_of(pipeline)
    if pipeline == "tumour" and SLICE_PIPELINE in lessons[0].agreement:
        rival = dice_of(SLICE_PIPELINE)
    own = rival >= _COPIED
    if pipeline == "tissue":  # Any two labellings of a whole brain may share its outline.
        own &= own.all(axis=1, keepdims=True)
    own |= own[:, :1] & (rival >= _COPIED_PART)
    own[[lesson.unedited for lesson in lessons]] = True
    taught, decision = built_in * np.nan, Decision(values, matched, usual, _USUAL_CUT)
    confidence = _ALONE
    if trials:
        settings = [*product(_WEIGHTS, _CUTS), (0, 0.5)] if pipeline else [*product([1], _CUTS)]
        decisions = [Decision(values, matched, *each) for each in settings]
        dice = np.array(
            [
                [_taught_dice(trial, each, list(regions.values())) for trial in trials]
                if each.weight
                else built_in
                for each in decisions
            ]
        )
        merit = np.nan_to_num(dice, nan=1).mean(axis=2)
        cost = _INERTIA * np.abs(np.subtract(settings, (usual, _USUAL_CUT))).sum(axis=1)

        def best(among: Image) -> int:
            return int(np.argmax(merit[:, among].sum(axis=1) - cost))

        # A patient is scored with the decision that the others would have chosen.
        taught = np.array([dice[best(patients != one), at] for at, one in enumerate(patients)])
        decision = decisions[best(patients == patients)]
        if pipeline and np.nan_to_num(taught, nan=1).mean() < merit[-1].mean():
            decision, taught = decisions[-1], built_in  # Never score below the built-in answer.
        if independent := list(compress(trials, ~own[:, 0])):
            confidence = _calibrated(independent, decision, taught[~own[:, 0], 0])
    taught, rival = np.where(own, np.nan, [taught, rival])
    scores = [
        _score(name, patients, taught[:, at], rival[:, at]) for at, name in enumerate(regions)
    ]
    return Validation(decision, scores, confidence, int(own.any(axis=1).sum()))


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


def _calibrated(trials: Sequence[HeldOut], decision: Decision, dice: Image) -> Confidence:
    """A line from the Dice that a result's own probabilities predict to the Dice that it had."""
    promised, empty = np.zeros(len(trials)), np.zeros(len(trials), bool)
    for at, trial in enumerate(trials):
        found = decision.numbers(decision.blended(trial.chances, trial.features))
        promised[at] = expected_dice(trial.chances[0], found, trial.counts)
        empty[at] = not np.any(found * trial.counts)
    clear = np.array([not trial.lesson.sizes for trial in trials])
    absence = (np.sum(clear & empty) + (clear.sum() + 0.5) / (len(clear) + 1)) / (empty.sum() + 1)
    if empty.all():
        return Confidence(intercept=0, slope=0, absence=absence)
    x, y = promised[~empty], np.nan_to_num(dice[~empty])
    spread = x - x.mean()
    slope = np.clip(
        (spread @ y + _FIRMNESS * _USUAL_SLOPE) / (spread @ spread + _FIRMNESS), 0.2, 1.2
    )
    return Confidence(intercept=y.mean() - slope * x.mean(), slope=slope, absence=absence)
