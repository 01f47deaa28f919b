"""Teaching a model from the user's own outlines."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from napari_brainseg.api.model import Model
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.scan import Scan
from napari_brainseg.api.teach.train import train_model
from napari_brainseg.api.teach.training_set import Example, TeachOptions
from napari_brainseg.core.arrays import Seed
from napari_brainseg.core.errors import InputError


def teach(
    cases: Any,
    *,
    names: Mapping[int, str] | str | None = None,
    contrasts: Sequence[str] | str | None = None,
    sparse: bool | None = None,
    pipeline: str = "auto",
    structure: bool | None = None,
    subjects: Sequence[Hashable] | None = None,
    series: Any = None,
    spacing: Sequence[float] | None = None,
    rng: Seed | None = 0,
    insist: bool = False,
) -> Model:
    """Learn any labels within the brain from a few scans, and test on patients that are left out.

    One scan can teach a structure. Lesions want five or more, from different patients.

    Parameters
    ----------
    cases : list of (scan, labels), or path
        Each scan and its labels may be a path, an array, a layer or one of our objects, and may
        be followed by a brain mask. A path is a folder or sheet of cases with truths, as `batch`
        takes it, or a batch's output, of which only the accepted and corrected cases are used.
    names : mapping of int to str, or str, optional
        What the values mean, such as ``{1: "infarct"}`` or ``"1=infarct"``. By default, what the
        labels or their data set say. Values that share a name are merged. ``background`` drops a
        value, and ``ignore`` marks voxels that nobody judged.
    contrasts : list of str, optional
        Those to learn from, which the model then needs. By default those that every case has.
    sparse : bool, optional
        Whether only some slices were outlined, each of them fully. The rest is then unknown, and
        not background. By default the labels are complete, and refused if they look sparse.
    pipeline : {"auto", "tumour", "lesions", "tissue", "none"}
        The built-in answer to start from and compare with. By default it is the one that agrees
        best with the first three cases, if any does.
    structure : bool, optional
        Whether the labels lie in the same place in every head, so that the place should be learned
        too. By default this is judged from the labels. State it for one side of one patient.
    subjects : list, optional
        The patient of each pair, so that one patient's visits are left out of a test together.
    series, spacing
        As in `read`, for every case of a folder or sheet.
    rng : int or Generator
        The same seed gives the same model.
    insist : bool
        As in `segment`, for every case.

    Returns
    -------
    Model
        Print it, or see its `scores`, for the Dice to expect. Give it to `segment` as ``model=``.

    Examples
    --------
    A lab that outlines only the tumour's core, as 7:

    >>> scan, truth = bs.sample(spacing=3)
    >>> core = 7 * (truth.labels % 2)
    >>> model = bs.teach([(scan, core)], names={7: "core"})
    >>> bs.segment(scan, model=model).names
    {7: 'core'}
    """
    options = TeachOptions.of(
        names, contrasts, rng, pipeline=pipeline, sparse=sparse, structure=structure, insist=insist
    )
    if not isinstance(cases, str | PathLike):
        if series is not None or spacing is not None:
            raise InputError(
                "series= and spacing= apply to a folder or sheet. Give them to read()."
            )
        return train_model(_examples_of(cases, subjects), options)
    if subjects is not None:
        raise InputError("subjects= applies to a list of pairs. In a sheet, add a column subject.")
    from napari_brainseg.api.teach.examples import examples_in
    from napari_brainseg.cohort.layouts.search import absolute

    examples, notes = examples_in(cases, series=series, spacing=spacing)
    model = train_model(examples, options, notes)
    return replace(model, paths=(*model.paths, absolute(cases)))


def _examples_of(pairs: Any, subjects: Sequence[Hashable] | None = None) -> list[Example]:
    """A user's ``(scan, labels)`` pairs, each perhaps with a brain mask too."""
    pairs = list(pairs) if isinstance(pairs, Iterable) else [pairs]
    if not all(isinstance(each, tuple | list) and len(each) in (2, 3) for each in pairs):
        raise InputError("Teaching takes a list of (scan, labels) pairs, a folder or a sheet.")
    if subjects is not None and len(subjects) != len(pairs):
        raise InputError(f"There are {len(pairs)} pairs, but {len(subjects)} subjects.")

    def read(scan: Any, labels: Any, mask: Any = None) -> tuple[Scan, Any, Any]:
        # A copy, because a scan keeps all that was worked out about it for as long as it lives.
        return replace(as_scan(scan)), labels, mask

    patients = range(len(pairs)) if subjects is None else subjects
    return [
        Example(f"Pair {number}", patient, partial(read, *pair))
        for number, (pair, patient) in enumerate(zip(pairs, patients, strict=True), 1)
    ]
