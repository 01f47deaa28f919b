"""Writing BIDS derivatives."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_brainseg import __version__
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.api.to_template import NO_SIDES, SPACE, template_grid
from napari_brainseg.cohort.batch import extra_images
from napari_brainseg.cohort.batch.in_template import MOVED_LABELS, Placement
from napari_brainseg.cohort.batch.placing import place_all
from napari_brainseg.cohort.export.selection import REVIEWS, CaseImages, ExportCase, plain_names
from napari_brainseg.cohort.manifest import Busy, write_json
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.core.doubts import Doubt, capped
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.registration.silhouette import shows_skull, silhouette_of
from napari_brainseg.files.legend import PROGRAM, Legend
from napari_brainseg.files.nifti import write_nibabel
from napari_brainseg.files.scans.labels import read_labels
from napari_brainseg.files.tables import table_text

BIDS_VERSION = "1.10.0"
_SUFFIXES = {"flair": "FLAIR", "t2": "T2w", "t1": "T1w", "t1ce": "T1w", "pd": "PDw"}
_TISSUES = {"CSF": "CSF", "grey matter": "GM", "white matter": "WM"}
_DESCRIPTIONS = REVIEWS | {
    "aligned": "The contrast as it was read, on the grid of the labels.",
    "biascorrected": "The aligned contrast without the scanner's slow drift in brightness.",
    "brain": "The brain.",
}
_COARSE_MM = 3.0  # the voxel size at which a skull is sought; not tuned
_README = """\
# {title}

Labels exported by {program} {version}, with the aligned contrasts that they lie on. They are for
research, not diagnosis. Each label file's desc entity says whether a person has checked it: see
descriptions.tsv.
"""


class Bids:
    """A derivative data set, with one ``anat`` folder for each subject and visit."""

    def __init__(self, items: Sequence[ExportCase], *, template: bool) -> None:
        """Name every case, so that no name depends on which others could be exported."""
        self._template = template
        subjects = plain_names((item.entry.patient for item in items), prefix="sub-")
        cases: dict[str, list[ExportCase]] = defaultdict(list)
        for item in items:
            cases[item.entry.patient].append(item)
        self._runs: dict[str, str] = {}
        for subject, own in cases.items():
            visits = Counter(item.entry.visit for item in own)
            # If one of a subject's cases is in a session, all must be.
            sessions = plain_names(visits, prefix="ses-") if any(visits) else {}
            seen = Counter[str]()
            for item in own:
                visit = item.entry.visit
                seen[visit] += 1
                item.name = f"sub-{subjects[subject]}"
                item.name += f"_ses-{sessions[visit]}" if sessions else ""
                self._runs[item.entry.name] = f"_run-{seen[visit]}" if visits[visit] > 1 else ""

    def add(self, root: Path, item: ExportCase, loaded: CaseImages) -> None:
        """Write one case."""
        assert item.record is not None
        (folder := root.joinpath(*item.name.split("_"), "anat")).mkdir(parents=True, exist_ok=True)
        scan, result, further = loaded
        place, run = item.name, self._runs[item.entry.name]
        item.name += run

        def write(name: str, made: Scan | Result, sidecar: Mapping[str, Any]) -> None:
            # A header that states no orientation is invalid, so it is written anew.
            grid = made.grid if made.grid.oriented else replace(made.grid, source=None)
            write_nibabel(folder / f"{name}.nii.gz", replace(made, grid=grid).to_nibabel())
            write_json(sidecar, folder / f"{name}.json")

        legend = Legend.of(result.kind, result.names).covering(values_in(result.labels))
        table: dict[str, list[Any]] = {
            "index": list(legend.names),
            "name": list(legend.names.values()),
        }
        table["color"] = [legend.colours[value] for value in legend.names]
        spaces = {"": result}
        if self._template and (moved := _in_template(item, result)):
            spaces[f"_space-{SPACE}"] = moved
        for space, made in spaces.items():
            labels = f"{item.name}{space}_seg-{result.kind}_desc-{item.review}_dseg"
            about = _about_labels(item)
            if space and made.doubts:
                about["Doubts"] = list(dict.fromkeys([*about.get("Doubts", ()), *made.doubts]))
            write(labels, made, about)
            _write_tsv(folder / f"{labels}.tsv", table)

        for contrast in (each for each in scan.images if each in _SUFFIXES):
            agent = "_ce-enhanced" if contrast == "t1ce" else ""
            versions = {"aligned": replace(scan, images={contrast: scan.images[contrast]})}
            if corrected := further.get(extra_images.corrected_name(contrast)):
                versions["biascorrected"] = corrected
            stripped = _is_stripped(scan, contrast)
            for desc, image in versions.items():
                about = {"Description": _DESCRIPTIONS[desc], "SkullStripped": stripped}
                write(f"{place}{agent}{run}_desc-{desc}_{_SUFFIXES[contrast]}", image, about)
        if brain := further.get(extra_images.BRAIN):
            write(f"{item.name}_desc-brain_mask", brain, {"Type": "Brain"})
        for label, image in _maps(further.get(extra_images.PROBABILITIES), result):
            about = {"Description": "From the automatic run, whatever was corrected since."}
            write(f"{item.name}_label-{label}_desc-automated_probseg", image, about)

    def drop_unfit(self, root: Path) -> None:
        """BIDS takes every case."""

    def describe(self, root: Path, title: str, items: Sequence[ExportCase]) -> None:
        """Write the files about the whole data set."""
        makers = [{"Name": PROGRAM, "Version": __version__}]
        # Other tools, and our own search for truths, take this to hold for every file.
        if all(item.review == "corrected" for item in items):
            makers.append({"Name": "Manual", "Description": REVIEWS["corrected"]})
        name = f"{PROGRAM} labels of {title}"
        about = {"Name": name, "BIDSVersion": BIDS_VERSION, "DatasetType": "derivative"}
        write_json(about | {"GeneratedBy": makers}, root / "dataset_description.json")
        text = _README.format(title=name, program=PROGRAM, version=__version__)
        (root / "README.md").write_text(text, "utf-8", errors="replace")
        subjects = dict(
            sorted({item.name.split("_")[0]: item.entry.patient for item in items}.items())
        )
        table = {"participant_id": list(subjects), "source_name": list(subjects.values())}
        _write_tsv(root / "participants.tsv", table)
        said = {"Description": "The subject's name in the batch."}
        write_json({"source_name": said}, root / "participants.json")
        table = {"desc_id": [f"desc-{desc}" for desc in _DESCRIPTIONS]}
        _write_tsv(root / "descriptions.tsv", table | {"description": list(_DESCRIPTIONS.values())})


def place_in_template(items: Sequence[ExportCase], results: Path, runner: CohortRunner) -> None:
    """Deform the cases that no map or export has yet, and note why any cannot be."""
    causes, for_all = {}, f"Nothing can be written to {results}, where such labels are kept."
    if os.access(results, os.W_OK):
        try:
            with runner.working_in(results):
                causes, for_all = place_all([x.entry for x in items], results, runner)[1], ""
        except Busy:
            for_all = "A batch was running. Export again when it has ended."
    for item in items:
        item.not_in_template = causes.get(item.entry.name, for_all)


def _in_template(item: ExportCase, result: Result) -> Result | None:
    """The labels that are kept in the case's folder, if they are up to date and have sides."""
    assert item.record is not None
    if (placement := Placement.current(item.folder, item.record.run)) is None:
        item.not_in_template = item.not_in_template or "Its labels changed during the export."
        return None
    item.not_in_template = NO_SIDES if NO_SIDES in placement.doubts else ""
    if item.not_in_template:
        return None
    labels, doubts = read_labels(item.folder / MOVED_LABELS)[0], map(Doubt, placement.doubts)
    return replace(result, labels=labels, grid=template_grid(), doubts=tuple(doubts))


def _about_labels(item: ExportCase) -> dict[str, Any]:
    assert item.record is not None
    run = item.record.run
    about = {"Description": REVIEWS[item.review], "Manual": item.review == "corrected"}
    if item.review == "truth":
        del about["Manual"]  # Nothing says who drew a truth.
    about |= {"Case": item.entry.name, "Steps": run.history}
    if item.review != "corrected":
        about |= {"Doubts": run.doubts}
        about |= (
            {} if run.confidence is None else {"Confidence": capped(run.confidence, run.doubts)}
        )
    return about


def _maps(maps: Scan | None, result: Result) -> Iterator[tuple[str, Scan]]:
    """Each probability map with its label: one map for each value, or else one in all."""
    if maps is None:
        return
    each = len(maps.images) == len(result.names)
    names = [_TISSUES.get(name, name) for name in result.names.values()] if each else [result.kind]
    for label, (key, image) in zip(plain_names(names).values(), maps.images.items(), strict=False):
        yield label, replace(maps, images={key: image})


def _is_stripped(scan: Scan, contrast: str) -> bool:
    """Whether no skull shows, which BIDS requires to be stated. A slice counts as having one."""
    grid = scan.grid
    image = np.nan_to_num(grid.to_core(scan.images[contrast])).astype(np.float32)
    if grid.slice_shape or constant_background(image) is None:
        return False
    field = np.multiply(image.shape, grid.core_spacing)
    shape = np.clip(np.round(field / _COARSE_MM), 2, image.shape).astype(int)
    small = np.ascontiguousarray(resample(image, shape.tolist()))
    return not shows_skull(small, silhouette_of(small), tuple(field / shape))


def _write_tsv(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    frame = pd.DataFrame(columns).map(lambda cell: " ".join(str(cell).split()) or "n/a")
    text = table_text(frame, "\t").replace("\r\n", "\n")
    path.write_text(text, "utf-8", errors="replace", newline="")
