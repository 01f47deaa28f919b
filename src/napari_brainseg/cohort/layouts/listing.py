"""A folder's contents, sorted by what they hold, and which scan each truth belongs to.

Brain masks, defacing masks and files named ``automated`` or ``predicted`` are no truths. Masks of
different structures are one truth, and a case with several truths of one structure is not scored.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from napari_brainseg.cohort.cases import CHANGES, FOLLOWED, INDEX, SUBJECTS, LeftOut
from napari_brainseg.files.formats import (
    FORMATS,
    companions,
    ending_of,
    is_dicom,
    is_image_path,
    outline_format,
)
from napari_brainseg.files.name_words import NameWords, names_no_truth, words_in, words_of_truth
from napari_brainseg.files.names import is_truth_name, stem
from napari_brainseg.files.patients import apart, numbered_apart, study_uid

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir"}
NameKey = tuple[str, ...]


@dataclass(eq=False)
class Folder:
    """What lies directly in a folder, but for the images' sidecars.

    `truths` are the images named as labels. `others` are the files that are no scan and no truth.
    """

    path: Path
    scans: list[Path] = field(default_factory=list)
    truths: list[Path] = field(default_factory=list)
    dicom: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)

    def walk(self) -> Iterator["Folder"]:
        """This folder and all those below it."""
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def explain_others(self) -> Iterator[LeftOut]:
        """Why each of the `others` is of no use."""
        for file in self.others:
            why = "it is a mask of the brain or face, or a program's output, and not a truth"
            yield LeftOut(str(file), why if is_image_path(file) else "not an image")

    @cached_property
    def own_studies(self) -> set[str]:
        """The studies of three of its DICOM files: enough to show a mix of studies."""
        files = self.dicom
        return (
            set(map(study_uid, {files[0], files[len(files) // 2], files[-1]})) if files else set()
        )


def in_natural_order(path: Path) -> list[str]:
    """A sorting key that puts 2 before 10."""
    return [re.sub(r"\d+", lambda n: n[0].zfill(20), path.name.casefold()), path.name]


def list_tree(
    path: Path,
    output: Path | None,
    left_out: list[LeftOut],
    skip: Callable[[Path], bool] | None = None,
    above: tuple[Path, ...] = (),
) -> Folder:
    """Read a tree of folders, following links, and add to `left_out` those that are not read."""
    folder, real = Folder(path), path.resolve()
    try:
        entries = sorted(path.iterdir(), key=in_natural_order)
        if real == output or (above and path / INDEX in entries):
            left_out.append(LeftOut(str(path), "it holds the results of a batch"))
            return folder
        if above and _holds_changes(path, entries):
            left_out.append(LeftOut(str(path), "it holds the results of follow"))
            return folder
        if real in above:
            left_out.append(LeftOut(str(path), "it links back to a folder above it"))
            return folder
        shown = [each for each in entries if not (_is_hidden(each) or (skip and skip(each)))]
        files = [each for each in shown if not each.is_dir()]
    except OSError as error:
        left_out.append(LeftOut(str(path), f"it cannot be read: {error.strerror}"))
        return folder
    below = (*above, real)
    folder.folders = [
        list_tree(each, output, left_out, skip, below) for each in shown if each.is_dir()
    ]
    _sort_files(folder, files)
    return folder


def _holds_changes(path: Path, entries: list[Path]) -> bool:
    """Whether `follow` wrote the folder. One patient's changes may also lie beside the scans."""
    if path / "change.csv" in entries:
        ours = r"(.*edited-\w+-)?(visit-\d+|change|report|followed)\..+"
        return all(re.fullmatch(ours, each.name) or _is_hidden(each) for each in entries)
    return path / FOLLOWED in entries or {path / CHANGES, path / SUBJECTS} <= {*entries}


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name.casefold() in _SYSTEM_FILES


def _sort_files(folder: Folder, files: list[Path]) -> None:
    images = [file for file in files if is_image_path(file) and not _named_dicom(file)]
    taken = {*images, *(part for image in images for part in _companions(image))}
    sidecars = {f"{stem(image)}.json" for image in images}
    for image in images:
        # In BIDS, a subject's or session's label is free text.
        name = re.sub(r"(?<![^_])(sub|ses)-[a-zA-Z0-9]+_", "", stem(image))
        if not is_truth_name(name) and not name.endswith("probseg"):
            folder.scans.append(image)
        else:
            (folder.others if names_no_truth(name) else folder.truths).append(image)
    for file in files:
        if file in taken or file.name in sidecars:
            continue
        if outline_format(file):
            (folder.others if names_no_truth(stem(file)) else folder.truths).append(file)
        else:
            (folder.dicom if _named_dicom(file) or is_dicom(file) else folder.others).append(file)


def _named_dicom(file: Path) -> bool:
    return FORMATS.get(ending_of(file)) == "dicom"


def _companions(image: Path) -> list[Path]:
    try:
        return companions(image)
    except OSError:
        return []  # The case will fail with the cause.


def is_truth_folder(folder: Folder) -> bool:
    """Whether a folder is for labels alone, as ``masks``, ``ground_truth`` and ``images_segm``."""
    name = folder.path.name
    if not is_truth_name(name) or (words_of_truth(name).key and not names_no_truth(name)):
        return False
    # Scans below it are patients who are sorted by whether they have been outlined.
    below = list(folder.walk())
    return not any(each.dicom for each in below) and not any(
        each.scans and (each.truths or len(each.scans) > 1) for each in below[1:]
    )


def is_unsure(truth: Path) -> bool:
    """Whether a truth is only called a mask, as the brain's outline often is."""
    text = f"{truth.parent.name} {stem(truth)}".casefold()
    return "mask" in text and not re.search("tumou?r|lesion|truth|seg|label", stem(truth).lower())


def _key_of(parts: Sequence[str]) -> NameKey:
    return tuple(word for part in parts for word in words_in(part, roles=False).key)


class Truths:
    """The truths that lie in a folder, or in its `truth_folders`, which hold labels alone."""

    def __init__(self, folder: Folder, truth_folders: Sequence[Folder]) -> None:
        self._folder = folder.path
        self.files = list(folder.truths)
        places: dict[Path, NameKey] = dict.fromkeys(folder.truths, ())
        for truth_folder in truth_folders:
            for each in truth_folder.walk():
                self.files += each.scans + each.truths
                if not names_no_truth(truth_folder.path.name):
                    within = _key_of(each.path.relative_to(truth_folder.path).parts)
                    places |= dict.fromkeys(each.scans + each.truths, within)
        self._words = {file: words_of_truth(stem(file)) for file in places if not places[file]}
        self._named: dict[NameKey, list[Path]] = defaultdict(list)
        for file, within in places.items():
            # "tumour" is part of the patient's name in tumour_1_seg, but not in P1_tumour_seg.
            keys = {words_in(stem(file)).key, words_of_truth(stem(file)).key}
            for key in {within + key for key in keys} | (keys - {()}):
                self._named[key].append(file)

    def named_after(self, folder: Path, words: NameWords, *, below: bool = False) -> list[Path]:
        """The truths named as the scans with these `words`, in a folder at or `below` ours."""
        parts = folder.relative_to(self._folder).parts
        ends = [_key_of(parts[start:]) for start in range(len(parts) + 1)]
        keys = [end + words.key for end in ends]
        # In p01/p01_flair the folder's name identifies the case; in site/P1_flair it does not.
        keys += [end for end in ends if end and set(words.key) <= set(end)]
        for key in keys:
            if (key or not below) and (files := self._named.get(key)):
                return files
        return []

    def not_apart_from(self, words: NameWords, *, strict: bool) -> list[Path]:
        """The truths of the folder's only case. Unless `strict`, only numbers rule one out."""
        differs = apart if strict else numbered_apart
        # A DICOM outline is often named by its UID. Reading it shows whether it is this scan's.
        return [
            file
            for file, own in self._words.items()
            if not differs(own, words) or (outline_format(file) and not is_truth_name(file.name))
        ]
