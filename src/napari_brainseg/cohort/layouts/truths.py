"""Which scan a truth belongs to, going by its name and its folders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_brainseg.cohort.layouts.listing import Folder
from napari_brainseg.files.formats import outline_format
from napari_brainseg.files.name_words import NameWords, names_no_truth, words_in, words_of_truth
from napari_brainseg.files.names import is_truth_name, stem
from napari_brainseg.files.patients import apart, numbered_apart

Key = tuple[str, ...]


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


def _key_of(parts: Sequence[str]) -> Key:
    return tuple(word for part in parts for word in words_in(part, roles=False).key)


class Truths:
    """The truths that lie in a folder, or in its `truth_folders`, which hold labels alone."""

    def __init__(self, folder: Folder, truth_folders: Sequence[Folder]) -> None:
        self._folder = folder.path
        self.files = list(folder.truths)
        places: dict[Path, Key] = dict.fromkeys(folder.truths, ())
        for truth_folder in truth_folders:
            for each in truth_folder.walk():
                self.files += each.scans + each.truths
                if not names_no_truth(truth_folder.path.name):
                    within = _key_of(each.path.relative_to(truth_folder.path).parts)
                    places |= dict.fromkeys(each.scans + each.truths, within)
        self._words = {file: words_of_truth(stem(file)) for file in places if not places[file]}
        self._named: dict[Key, list[Path]] = defaultdict(list)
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
        # In anna/anna_flair the folder's name identifies the case; in site/P1_flair it does not.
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
