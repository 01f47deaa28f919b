"""Following one patient from visit to visit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from napari_brainseg.api.change import Change
from napari_brainseg.api.input_checks import checked
from napari_brainseg.api.preparation import history_with, paths_with
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.api.segment import segment
from napari_brainseg.api.visits.order import (
    GIVEN,
    VisitOrder,
    names_in_paths,
    order_of,
    stated_dates,
)
from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.doubts import Doubt, doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import parse_numbering
from napari_brainseg.core.head import Kind
from napari_brainseg.core.longitudinal.change_map import change_map, extended_plaques
from napari_brainseg.core.longitudinal.common_space import WATER_BRIGHT
from napari_brainseg.core.longitudinal.consensus import agreed
from napari_brainseg.core.longitudinal.outline import Outline, shared_masks
from napari_brainseg.core.longitudinal.registered import Registered
from napari_brainseg.core.longitudinal.resection import across_resection, cavity_after
from napari_brainseg.core.longitudinal.tracks import MOST_UNSEEN, Link, link
from napari_brainseg.core.longitudinal.visit import VisitScan
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.core.threads import in_parallel, one_blas_thread
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.measures.criteria import Assessment
from napari_brainseg.measures.labelling import Labelling, check_one_numbering
from napari_brainseg.measures.visit_labels import FollowedVisit, VisitLabels
from napari_brainseg.render.origin import recorded

# Smaller lesions are dropped when the visits are outlined together. Set by hand.
_LEAST_DIAMETER_MM = {"tumour": 4.5, "lesions": 3.0}
_LEAST_KEPT_SHARE = 0.5  # of an outline; less raises a doubt; not tuned
_ENDS = {"before": 0, "after": -1}


@one_blas_thread()
def follow_patient(
    sources: Sequence[Any],
    *,
    pipeline: str = "tumour",
    dates: Any = None,
    show_dates: bool = False,
    labels: Any = None,
    model: Any = None,
    numbering: str | Mapping[Any, Any] | None = None,
    spacing: Sequence[float] | None = None,
    insist: bool = False,
    automatic: Sequence[Result | None] = (),
    order: VisitOrder | None = None,
    assessment: Assessment | None = None,
    **options: Any,
) -> Change:
    """As `follow`.

    `automatic` holds any visit's result of `segment` that exists already. `order` is given if
    the visits are sorted already.
    """
    if len(sources) < 2:
        raise InputError("A change needs two visits or more. Give each visit's scan, in order.")
    pipeline = PIPELINES.name_of(pipeline)
    PIPELINES.settings(pipeline, {name: options[name] for name in options.keys() - {"rng"}})
    if pipeline == "tissue":
        raise InputError("Tissues cannot be followed. Choose the pipeline tumour or lesions.")
    theirs, stated = _by_visit(labels, len(sources)), parse_numbering(numbering)
    days = stated_dates(dates, len(sources))
    scans = [as_scan(source, spacing=spacing) for source in sources]
    starts = [*automatic, *[None] * len(scans)]
    if order is None:
        files = [scan.paths for scan in scans]
        order = order_of(
            names_in_paths(files), files, stated=days, listed=GIVEN, show_dates=show_dates
        )
        _check_ends(labels, order)
        scans, theirs, starts = (_sorted(order, each) for each in (scans, theirs, starts))
    assessment = assessment or Assessment()
    names = _names(scans)
    assessment.baseline_among(names, order.places)
    given = [_given(each, scan) for each, scan in zip(theirs, scans, strict=True)]
    taught = model is not None or any(start and start.kind != "tumour" for start in starts)
    undivided = taught or pipeline == "lesions"
    _check_numbering(given, scans, stated, "lesions" if undivided else "tumour")
    visits, notes = _visits(scans, insist)
    notes[:0] = order.doubts
    options |= {"insist": insist} | ({} if model is None else {"model": model})
    results = in_parallel(
        lambda at: given[at] or starts[at] or segment(scans[at], pipeline, **options),
        range(len(scans)),
    )
    kind = _kind(results, given, pipeline)
    read = _read(results, given, visits, kind, stated)
    outlines = in_parallel(lambda at: read[at].outline(visits[at].spacing), range(len(scans)))

    # Consecutive visits are outlined together, and the last is also set against the first.
    steps, masses = list(pairwise(range(len(scans)))), kind == "tumour"
    pairs, backwards, comparable = [], [], [True]
    for first, second in dict.fromkeys([*steps, (0, len(scans) - 1)]):
        both = Registered.of(visits[first], visits[second], masses=masses)
        if (first, second) in steps:
            said = _notes_on_pair(both, first + 1, scans[first : second + 1], insist)
            notes += said
            theirs_both = given[first] is not None and given[second] is not None
            comparable.append(both.one_patient and (theirs_both or not doubts_in(said)))
            backwards.append(both.backwards)
            open_to = masses and not (taught or read[second].given or read[second].cavity)
            if open_to and (cavity := cavity_after(both, outlines[first])) is not None:
                read[second] = read[second].with_cavity(cavity)
                outlines[second] = read[second].outline(visits[second].spacing)
                notes.append(
                    f"CSF in the tumour's place at visit {second + 1} was taken for a resection "
                    "cavity. A cyst can look the same."
                )
        ends = outlines[first], outlines[second]
        pair = both.compared(*ends, masses=masses, search=model is None)
        if masses and all(each.cavity is None for each in outlines[: first + 1]):
            pair = across_resection(pair, both.space, *ends)
        pairs.append(pair)
    speck = np.pi / 6 * options.get("min_diameter", _LEAST_DIAMETER_MM[kind]) ** 3
    alone, outlines = outlines, agreed(outlines, pairs[: len(steps)], speck)
    lost = _lost_outline_doubts(alone, outlines)
    notes += lost.values()
    read = [each.redrawn(outline) for each, outline in zip(read, outlines, strict=True)]

    drawn = [each.result for each in read]
    lesions = in_parallel(lambda each: each.grid.to_core(each.lesions_and_specks.ids), drawn)
    links = [link(lesions[at : at + 2], pairs[at]) for at, _ in steps]
    notes += _out_of_view(links)
    literal = sum(each is not None for each in given) > 1
    masks = shared_masks(outlines[0], outlines[-1])
    changed = change_map(*masks, visits[-1].spacing, pairs[-1], masses=masses, literal=literal)
    followed: list[FollowedVisit] = []
    from_last = np.eye(4)
    for at in reversed(range(len(scans))):
        from_last = backwards[at] @ from_last if at < len(steps) else from_last
        done = _with_step(read[at], len(scans), at)
        days_in = order.days[at] if order.days else None
        when = order.places[at], days_in, order.shown_dates[at] if order.shown_dates else None
        resected = at > 0 and pairs[at - 1].resected
        visit = FollowedVisit(scans[at], done, visits[at].axial, from_last, *when, resected)
        if at and not masses:
            before, step = outlines[at - 1].mask, pairs[at - 1]
            extended = extended_plaques(before, lesions[at], visits[at].spacing, step)
            visit = replace(visit, extended=extended)
        doubted = at in lost or bool(done.result.doubts or (scans[at].doubts and not done.given))
        visit = replace(visit, doubted=doubted, comparable=comparable[at], name=names[at])
        followed.insert(0, visit)
    for number, each in enumerate(read, 1):
        # Labels that were given do not carry their scan's doubts.
        doubts = dict.fromkeys([*scans[number - 1].doubts, *each.result.doubts])
        notes += [Doubt(f"Visit {number}: {doubt}") for doubt in doubts]
    changed = scans[-1].grid.from_core(changed)
    change = Change(changed, kind, tuple(notes), followed, links, pairs[: len(steps)], assessment)
    return change if assessment.targets is None else change.reassess()


def _names(scans: Sequence[Scan]) -> list[str]:
    """The scans' names or, if only their folders tell them apart, those."""
    own, by_path = [scan.name for scan in scans], names_in_paths([scan.paths for scan in scans])
    return by_path if len({*own}) < len({*by_path}) == len(scans) else own


def _sorted(order: VisitOrder, given: Sequence[Any]) -> list[Any]:
    return [given[at] for at in order.places]


def _check_ends(labels: Any, order: VisitOrder) -> None:
    """Refuse labels for "before" or "after" if the dates have put another visit at that end."""
    given = range(len(order.places))
    for key, end in _ENDS.items():
        if isinstance(labels, Mapping) and key in labels and order.places[end] != given[end]:
            raise InputError(
                f"The visits' dates put them in another order than was given, so {key!r} could "
                "mean either of two. Give the labels as a list, in the order of the scans."
            )


def _by_visit(labels: Any, count: int) -> list[Any]:
    """Each visit's labels or None, from a user's `labels`."""
    if isinstance(labels, Mapping):
        found = [None] * count
        for key, each in labels.items():
            at = _ENDS.get(key, key)
            if not isinstance(at, int | np.integer) or not -count <= at < count:
                raise InputError(
                    f"There is no visit {key!r} for these labels. "
                    f"Count from 0 to {count - 1}, or write 'before' or 'after'."
                )
            found[at] = each
        return found
    if not isinstance(labels, list | tuple):
        return [labels, *[None] * (count - 1)]
    if len(labels) != count:
        raise InputError(
            f"There are {count} visits, but a list of {len(labels)} for their labels. "
            "Give one entry for each visit, with None where there are none."
        )
    return list(labels)


def _given(labels: Any, scan: Scan) -> Result | None:
    """A copy of a user's labels, on their scan's grid. Their kind is settled later."""
    if labels is None:
        return None
    opened = open_labels(labels, like=scan.grid)
    kind: Any = opened.legend.kind
    return Result(
        labels_on(labels, scan.grid, "label image", opened).copy(),
        scan.grid,
        kind,
        opened.legend.names,
        scan.name,
        paths=paths_with(scan, {"labels": labels}),
        backdrop=next(iter(scan.images.values())),
        **recorded(labels),
    )


def _check_numbering(
    given: Sequence[Result | None], scans: Sequence[Scan], stated: Mapping[int, str], kind: Kind
) -> None:
    """Refuse, before any work, labels whose values or scans contradict the numbering assumed."""
    theirs = {at: own for at, own in enumerate(given) if own is not None}
    read = {
        at: Labelling(own.labels, own.grid, None, own.names, stated)
        for at, own in theirs.items()
        if not own.kind
    }
    for at, labelling in read.items():
        try:
            labelling.as_lesions(kind, scans[at].images)
        except InputError as error:
            raise InputError(f"Visit {at + 1} ({scans[at].name}): {error}") from error
    check_one_numbering(list(read.values()), kind)


def _visits(scans: Sequence[Scan], insist: bool) -> tuple[list[VisitScan], list[str]]:
    """The scans as the core compares them, and what had to be assumed."""
    notes = []
    if not all(scan.grid.sized for scan in scans):
        if len({(scan.grid.sized, scan.grid.shape) for scan in scans}) > 1:
            raise InputError(
                "A visit states no voxel size and lies on another grid than the rest, so their "
                "sizes cannot be compared. Read each visit with its spacing."
            )
        notes.append("The scans state no voxel size. It was taken to be the same in all.")
    visits = in_parallel(lambda at: _visit(scans[at], at + 1, insist), range(len(scans)))
    if not scans[0].grid.sized:
        visits = [replace(visit, affine=visits[0].affine) for visit in visits]
    return visits, notes


def _visit(scan: Scan, number: int, insist: bool) -> VisitScan:
    try:
        if scan.grid.slice_shape:
            raise InputError(
                "It is one slice, which another visit would not cut at the same place. "
                "Give the whole volume, or measure each slice by itself."
            )
        head = checked(scan, insist=insist).head
        anatomy = anatomy_of(head)
    except InputError as error:
        raise InputError(f"Visit {number} ({scan.name}): {error}") from error
    affine = scan.grid.core_affine if scan.grid.sized else np.diag([*head.spacing, 1])
    return VisitScan(head.images, affine, anatomy.brain, anatomy.to_template)


def _kind(results: Sequence[Result], given: Sequence[Result | None], pipeline: str) -> Kind:
    """That of the automatic labels or, if there are none, what the user's say they are."""
    made = [result.kind for result, own in zip(results, given, strict=True) if own is None]
    said = [own.kind for own in given if own is not None and own.kind]
    if without_lesions := {"tissue", "clusters"} & {*made}:
        raise InputError(f"Labels of the kind {without_lesions.pop()} hold no lesions to follow.")
    first = next(iter([*made, *said]), pipeline)
    kind: Kind = (
        "lesions" if first in ("lesions", "taught") or (made and first != "tumour") else "tumour"
    )
    if other := next((each for each in said if each not in (kind, "taught", *made)), None):
        remedy = f"Choose the pipeline {other}, or other labels."
        raise InputError(
            f"Labels of the kind {other} cannot be followed as {kind}. "
            + (remedy if other in ("tumour", "lesions") else "Give a tumour's or lesions' labels.")
        )
    return kind


def _read(
    results: Sequence[Result],
    given: Sequence[Result | None],
    visits: Sequence[VisitScan],
    kind: Kind,
    stated: Mapping[int, str],
) -> list[VisitLabels]:
    read = [
        VisitLabels.of(replace(result, kind=result.kind or kind), kind, stated, given=True)
        if own
        else VisitLabels.of(result, kind, {}, given=False)
        for result, own in zip(results, given, strict=True)
    ]
    parts = {
        v: part for x in read if x.given and "core" in x.regions for v, part in x.meanings.items()
    }
    read = [each.in_parts(parts) for each in read]
    classes = max((each.classes for each in read), key=len)
    read = [each.in_classes(classes) for each in read]
    # In T1ce alone an outline leaves the oedema out, so it is set against the others' core.
    core_only = [
        list(each.regions) == ["whole"] and list(visit.images) == ["t1ce"]
        for each, visit in zip(read, visits, strict=True)
    ]
    if not any(visit.images.keys() & WATER_BRIGHT or len(visit.images) > 1 for visit in visits):
        return read
    return [each.as_core() if core else each for each, core in zip(read, core_only, strict=True)]


def _notes_on_pair(both: Registered, number: int, scans: Sequence[Scan], insist: bool) -> list[str]:
    """The notes and doubts on the visit of this `number` and the next."""
    pair = f"Visits {number} and {number + 1}"
    said: list[str] = []
    if not both.one_patient:
        unlike = "look like different patients: their brains' folds do not match."
        if not insist:
            raise InputError(
                f"{pair} ({scans[0].name} and {scans[1].name}) {unlike} "
                "Check the files and their left and right or, if they are one "
                "patient's, insist: --insist, insist=True in Python, or Insist in napari."
            )
        # Doubts are printed on a slide, which must not name a scan.
        said.append(Doubt(f"{pair} {unlike} Each was outlined by itself."))
    first, second = (", ".join(SPELLING[name] for name in visit.images) for visit in both.visits)
    if not both.space.contrasts:
        said.append(
            Doubt(
                f"{pair} share no contrast ({first}; {second}), so each was outlined by itself. "
                "Much of the change may come from that."
            )
        )
    elif first != second:
        said.append(f"{pair} differ in their contrasts ({first}; {second}).")
    return said


def _lost_outline_doubts(alone: Sequence[Outline], together: Sequence[Outline]) -> dict[int, str]:
    """A doubt for each visit that lost most of its outline to a user's labels of another."""
    return {
        at: Doubt(
            f"Most of what was outlined at visit {at + 1} was left out, since the labels given "
            "leave it out. Check that no lesion is missing."
        )
        for at, (was, now) in enumerate(zip(alone, together, strict=True))
        if any(each.given for each in alone) and now.mask.sum() < _LEAST_KEPT_SHARE * was.mask.sum()
    }


def _out_of_view(links: Sequence[Link]) -> list[str]:
    return [
        Doubt(
            f"A lesion of visit {step + 1 + side} reaches beyond what visit {step + 2 - side} "
            "shows, so its change is not given."
        )
        for step, each in enumerate(links)
        for side, unseen in enumerate(each.unseen)
        if (unseen > MOST_UNSEEN).any()
    ]


def _with_step(labels: VisitLabels, count: int, at: int) -> VisitLabels:
    """Add a step to the history of automatic labels, since the other visits changed them."""
    if labels.given:
        return labels
    result = labels.result
    step = history_with(Scan({}, result.grid), "follow", {"visit": at + 1, "visits": count}, {})
    return replace(labels, result=replace(result, history=(*result.history, *step)))
