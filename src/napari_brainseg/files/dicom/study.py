"""Sorting DICOM files into series."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce
from napari_brainseg.files.dicom import describing
from napari_brainseg.files.dicom.frames import (
    DicomFrame,
    frames_of,
    has_pixels,
    number_of,
    read_header,
    should_have_pixels,
    text_of,
)
from napari_brainseg.files.dicom.stacks import read_volumes, volumes_in
from napari_brainseg.files.formats import FORMATS, ending_of, files_in, is_dicom
from napari_brainseg.files.loading import Choice, ImageData, reading
from napari_brainseg.files.names import stem

# Set by hand. A smaller stack that shares its series with another is a reference image.
_FEWEST_IN_A_STACK = 4
_SAME_DIRECTION = 1e-3  # for direction cosines and pixel sizes that were rounded


@dataclass
class _FrameIndex:
    """The frames of each series, and the files that could not be read, by series if known."""

    series: dict[str, list[DicomFrame]] = field(default_factory=lambda: defaultdict(list))
    damaged: list[tuple[Path, str, InputError]] = field(default_factory=list)

    def add(self, path: Path, only: str | None = None) -> None:
        announce("Reading DICOM headers")
        series = ""
        try:
            with reading(path, "DICOM"):
                file = read_header(path)
                series = text_of(file, "SeriesInstanceUID")
                if only and series and series != only:
                    return
                if has_pixels(file):
                    frames = frames_of(path, file)
                    unnamed = f"{path.parent} {text_of(file, 'SeriesNumber')}"
                    self.series[str(path) if _is_seg(frames) else series or unnamed] += frames
                elif should_have_pixels(file):
                    raise ValueError("The file ends before its pixels.")
        except InputError as error:
            self.damaged.append((path, series, error))

    def check_complete(self, frames: Sequence[DicomFrame]) -> None:
        """Refuse a series that a damaged file may belong to, since it could be an end slice."""
        own = text_of(frames[0].file, "SeriesInstanceUID")
        for path, series, error in self.damaged:
            if own.startswith(series) if series else path.parent == frames[0].path.parent:
                raise error


def open_dicom(
    paths: Sequence[Path], *, labels: bool = False, outlines: bool = False
) -> list[Choice]:
    """The series in a folder or a list of files. One file stands for its whole series.

    `labels` asks for the outlines in place of the scans, and `outlines` for both.
    """
    found, first = _FrameIndex(), paths[0]
    single = len(paths) == 1 and first.is_file()
    for path in filter(_may_be_slice, files_in(first)) if first.is_dir() else paths:
        found.add(path)
    if not found.series:
        if found.damaged:
            raise found.damaged[0][2]
        raise InputError(
            f"{first} holds DICOM but no images, only reports, outlines or an index. "
            "Choose the folder with the scan."
        )
    if single:
        _add_siblings(found, first)
    stacks = [stack for frames in found.series.values() for stack in _stacks(frames)]
    if single:
        # If the chosen file is a phase image, the magnitude of its series is read.
        own = [stack for stack in stacks if any(frame.path == first for frame in stack)]
        stacks, single = own or stacks, bool(own)
    stacks = _wanted(stacks, labels, outlines)
    alone = single and len({frame.path for stack in stacks for frame in stack}) == 1
    name = stem(first) if alone else (first if first.is_dir() else first.parent).resolve().name
    return list(_choices(found, stacks, name, first if single else None, labels))


def _may_be_slice(path: Path) -> bool:
    """Whether a file is DICOM, may not be read, or was cut off within its blank preamble."""
    if is_dicom(path) or (path.is_file() and not os.access(path, os.R_OK)):
        return True
    if FORMATS.get(ending_of(path)) != "dicom":
        return False
    with reading(path, "DICOM"), path.open("rb") as file:
        return not any(file.read(256))


def _add_siblings(found: _FrameIndex, path: Path) -> None:
    ((series, frames),) = found.series.items()
    if (
        len(frames) == 1
        and frames[0].placed
        and series == text_of(frames[0].file, "SeriesInstanceUID")
    ):
        for sibling in filter(_may_be_slice, files_in(path.parent, nested=False)):
            if sibling.name != path.name:
                found.add(sibling, only=series)


def _is_seg(frames: Sequence[DicomFrame]) -> bool:
    return text_of(frames[0].file, "Modality") == "SEG"


def _stacks(frames: Sequence[DicomFrame]) -> list[list[DicomFrame]]:
    """Split a series into sets of parallel planes of one size, without any phase beside them."""
    frames = [frame for frame in frames if frame.component == "MAGNITUDE"] or frames
    stacks: dict[object, list[list[DicomFrame]]] = defaultdict(list)
    for frame in frames:
        alike = stacks[
            frame.shape, frame.placed, len(frame.spacing), describing.is_localiser(frame)
        ]
        stack = next((stack for stack in alike if _parallel(stack[0], frame)), None)
        if stack is None:
            alike.append([frame])
        else:
            stack.append(frame)
    return [stack for alike in stacks.values() for stack in alike]


def _parallel(first: DicomFrame, second: DicomFrame) -> bool:
    pairs = zip(
        first.spacing + first.orientation, second.spacing + second.orientation, strict=False
    )
    return all(abs(ours - theirs) < _SAME_DIRECTION for ours, theirs in pairs)


def _wanted(stacks: list[list[DicomFrame]], labels: bool, outlines: bool) -> list[list[DicomFrame]]:
    """Leave out outlines, localisers and screen captures, unless there is nothing else."""
    per_series = Counter(text_of(stack[0].file, "SeriesInstanceUID") for stack in stacks)

    def is_stray(stack: list[DicomFrame]) -> bool:
        shared = per_series[text_of(stack[0].file, "SeriesInstanceUID")] > 1
        return shared and len(stack) < _FEWEST_IN_A_STACK

    for unwanted in (
        lambda stack: _is_seg(stack) != labels and not (outlines and _is_seg(stack)),
        lambda stack: labels and not describing.is_outline(stack[0]),
        lambda stack: describing.is_localiser(stack[0]),
        lambda stack: not stack[0].placed,
        is_stray,
    ):
        stacks = [stack for stack in stacks if not unwanted(stack)] or stacks
    return stacks


def _split_dual_echo(stack: list[DicomFrame]) -> list[tuple[list[DicomFrame], str | None]]:
    """A dual-echo series as its PD and its T2, and any other as it is."""
    echoes = defaultdict(list)
    for frame in stack:
        echoes[frame.echo].append(frame)
    timed = (
        (frames, describing.acquisition_from_header(frames[0]).possible)
        for frames in echoes.values()
    )
    parts = [(frames, next(iter(possible), None)) for frames, possible in timed]
    dual = len(parts) == 2 and {contrast for _, contrast in parts} == {"pd", "t2"}
    return parts if dual else [(stack, None)]


def _visit(frame: DicomFrame) -> tuple[str, ...]:
    who = tuple(text_of(frame.file, key) for key in ("PatientID", "PatientName", "StudyDate"))
    return who if any(who) else (text_of(frame.file, "StudyInstanceUID"),)


def _choices(
    found: _FrameIndex,
    stacks: list[list[DicomFrame]],
    name: str,
    chosen_file: Path | None,
    labels: bool,
) -> Iterator[Choice]:
    stacks.sort(key=lambda stack: number_of(stack[0].file, "SeriesNumber") or 0)
    parts = [part for stack in stacks for part in _split_dual_echo(stack)]
    parts = [part for part in parts if chosen_file in (None, *(frame.path for frame in part[0]))]
    numbers = [int(number_of(frames[0].file, "SeriesNumber") or 0) for frames, _ in parts]
    if len(set(numbers)) < len(numbers) or min(numbers) < 1:
        numbers = list(range(1, len(parts) + 1))
    folders = Counter(frames[0].path.parent for frames, _ in parts)
    visits = list(dict.fromkeys(_visit(frames[0]) for frames, _ in parts))
    root = Path(os.path.commonpath([folder.absolute() for folder in folders]))
    for number, (frames, contrast) in zip(numbers, parts, strict=True):
        first, title = frames[0], describing.series_title(frames, number, root)
        folder = first.path.parent.name if folders[first.path.parent] == 1 else ""
        acquisition, outline = (
            describing.acquisition_from_header(first),
            describing.is_outline(first),
        )
        scan = not (outline or describing.is_localiser(first))
        yield Choice(
            number,
            title,
            (contrast or acquisition.contrast(folder)) if scan else None,
            partial(_load, found, frames, name, title, chosen_file, labels),
            describing.is_derived(first),
            visits.index(_visit(first)),
            acquisition,
            outline,
        )


def _load(
    found: _FrameIndex,
    frames: list[DicomFrame],
    name: str,
    title: str,
    chosen_file: Path | None,
    labels: bool,
) -> ImageData:
    if _is_seg(frames):
        from napari_brainseg.files.dicom.seg import read_seg

        return read_seg(frames, name)
    found.check_complete(frames)
    volumes = volumes_in(frames, title)
    volumes = [
        volume for volume in volumes if any(f.path == chosen_file for f in volume)
    ] or volumes
    stored = read_volumes(volumes, name, title, labels)
    # No output may replace any image of the study, whether it was used or not.
    scans = [each for each in found.series.values() if not _is_seg(each)]
    others = {frame.path: None for series in scans for frame in series}
    return replace(stored, paths=tuple(map(Path.absolute, others)))
