"""Which file in a folder of another tool's labels belongs to which case."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from napari_brainseg.cohort.cases import Case
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import files_in, is_image_path
from napari_brainseg.files.names import is_truth_name, stem

Words = tuple[str, ...]


def files_by_case(
    folder: Path, cases: Sequence[Case], *, but: Path | None = None
) -> dict[str, list[Path]]:
    """By each case's name, the likeliest files. More than one means that nothing tells them apart.

    A file is a case's if its path holds the case's name as whole words, or the name of the case's
    scan or truth where no other case has that. The longest name wins, so ``p1_2`` is not ``p1``.
    The files in the folder `but` are passed over.
    """
    found = defaultdict(list)
    scans = {image.resolve() for case in cases for image in (*case.images, *case.maps.values())}
    truths = {case.truth.resolve() for case in cases if case.truth}
    images = (file for file in files_in(folder) if is_image_path(file))
    if but and but.resolve().is_relative_to(folder.resolve()):
        images = (file for file in images if not file.resolve().is_relative_to(but.resolve()))
    others = (file for file in images if file.resolve() not in scans)
    for file, owner, rest in owners_of(others, folder, cases):
        found[owner].append(((file.resolve() in truths, *_label_file_rank(file, rest)), file))
    if not found:
        raise InputError(
            f"No file in {folder} is named after a case. Name the labels as the cases, such as "
            f"{cases[0].folder}.nii.gz, or put each in a folder of that name."
        )
    return {
        name: [file for rank, file in files if rank == min(files)[0]]
        for name, files in found.items()
    }


def owners_of(
    files: Iterable[Path], folder: Path, cases: Sequence[Case]
) -> Iterator[tuple[Path, str, Words]]:
    """Each file below `folder` that names one case, with that case and the words that follow."""
    owners = _owners(cases)
    for file in files:
        words = _words(*file.relative_to(folder).parent.parts, stem(file))
        spans = [(a, b) for b in range(len(words) + 1) for a in range(b) if words[a:b] in owners]
        longest = max((b - a for a, b in spans), default=0)
        spans = [(a, b) for a, b in spans if b - a == longest]
        if len({owners[words[a:b]] for a, b in spans}) == 1:
            start, stop = spans[-1]
            if not _starts_with_number(words[stop:]):
                yield file, owners[words[start:stop]], words[stop:]


def _words(*names: str) -> Words:
    return tuple(re.findall(r"[^\W_]+", " ".join(names).casefold()))


def _owners(cases: Sequence[Case]) -> dict[Words, str]:
    """The case that each name stands for."""
    claims, named = defaultdict(set), defaultdict(set)
    for case in cases:
        named[_words(case.name)].add(case.name)
        for path in (*case.scans.values(), *filter(None, [case.truth])):
            # Without a number, a name such as "labels" says what the file is, and not whose.
            if any(map(str.isdigit, re.sub(r"(?i)t[12]", "", stem(path)))):
                claims[_words(stem(path))].add(case.name)
    return {words: min(names) for words, names in (claims | named).items() if len(names) == 1}


def _starts_with_number(rest: Words) -> bool:
    """As for a visit or patient that is not in the cohort. nnU-Net's 0000 is a channel."""
    return bool(rest) and rest[0].isdigit() and rest[0] != "0000"


def _label_file_rank(file: Path, rest: Words) -> tuple[int, bool, int]:
    """A sorting key that puts first the file that is most plainly the labels."""
    name = stem(file)
    labels = is_truth_name(name) or "pred" in name.casefold()
    plainness = 0 if rest in ((), ("labels",)) else 1 if labels else 2
    return plainness, any(word.startswith("brain") for word in rest), len(file.parts)
