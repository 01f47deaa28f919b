"""Which of a folder's files belong to one patient, going by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_brainseg.cohort.cases import UNNAMED
from napari_brainseg.files.formats import FORMATS, ending_of
from napari_brainseg.files.names import contrast_from_name, is_truth_name, stem


def _states_role(word: str) -> bool:
    return bool(contrast_from_name(word)) or is_truth_name(word)


def patient_in(path: Path) -> str:
    """What is left of a name without its contrast or its word for truth.

    Examples
    --------
    >>> [patient_in(Path(name)) for name in ("P-7_t1_gd.nii", "P-7-seg.nii", "P7flair.png")]
    ['P-7', 'P-7', 'P7']
    """
    name = stem(path)
    if not _states_role(name):
        return name
    kept, after_role = "", False
    for gap, word in re.findall(r"([\W_]*)([^\W_]+)", name):
        if _states_role(word):
            cuts = (cut for cut in range(len(word) - 1, 0, -1) if _states_role(word[cut:]))
            word = next((word[:cut] for cut in cuts if not _states_role(word[:cut])), "")
            after_role = True
        elif after_role and contrast_from_name(f"t1 {word}") == "t1ce":
            word = ""
        kept += gap + word if word else ""
    return kept.strip("_-. ")


def roles_of(files: Sequence[Path]) -> dict[str, Path]:
    """A patient's scans by contrast."""
    return {contrast_from_name(file.name) or UNNAMED: file for file in files}


def repeated_contrast(files: Sequence[Path]) -> list[Path]:
    """The files that name the same contrast as another."""
    counts = Counter(contrast_from_name(file.name) for file in files)
    return [file for file in files if counts[contrast_from_name(file.name)] > 1]


def of_one_patient(files: Sequence[Path]) -> list[Path]:
    """The named contrasts, if the files look like one patient's folder and not a collection."""
    named = [file for file in files if contrast_from_name(file.name)]
    # Among many pictures, one may well have "t1" in its name.
    pictures = all(FORMATS.get(ending_of(file)) == "picture" for file in named)
    if repeated_contrast(named) or (pictures and 2 * len(named) <= len(files)):
        return []
    return named


def by_patient(files: Sequence[Path]) -> list[list[Path]]:
    """Group the contrasts that share the rest of their name. Any other file stands alone."""
    groups: dict[tuple[str, Path | None], list[Path]] = defaultdict(list)
    for file in files:
        alone = None if contrast_from_name(file.name) else file
        groups[patient_in(file), alone].append(file)
    apart = []
    for group in groups.values():
        apart += [[file] for file in group] if len(roles_of(group)) == 1 else [group]
    return apart
