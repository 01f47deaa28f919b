"""Which images show one patient at one visit. Used by the widgets and by cohorts."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Generic, TypeVar

from napari_brainseg.files.formats import dicom_fields
from napari_brainseg.files.name_words import NameWords, is_other_image, is_visit_folder, words_in
from napari_brainseg.files.names import contrast_from_name, is_processed_name, says_no_agent

T = TypeVar("T")

_MOST_FILES = 40  # per visit, set by hand: they are compared in pairs, in quadratic time
_GROUP_KEYS: tuple[Callable[[NameWords], Hashable], ...] = (
    lambda words: words.visit,
    lambda words: words.lead,
    lambda words: words.tail,
)
_SERIES_DIGITS = 4  # No series has a longer number; set by hand.


@dataclass(frozen=True, eq=False)
class NamedImage(Generic[T]):
    """An image's file or layer, with its name (without an ending) and its contrast, if known."""

    source: T
    name: str
    contrast: str | None
    picture: bool = False

    @cached_property
    def words(self) -> NameWords:
        return words_in(self.name, roles=self.contrast is not None)


@dataclass
class ImageGroup(Generic[T]):
    """The images of one patient and visit.

    Attributes
    ----------
    images : list of NamedImage
        One for each contrast, unless nothing tells which of two to take. An image of unknown
        contrast is alone.
    spare : list of (NamedImage, str)
        The patient's other images, each with why it is not used.
    """

    images: list[NamedImage[T]]
    spare: list[tuple[NamedImage[T], str]] = field(default_factory=list)

    @property
    def repeated(self) -> list[NamedImage[T]]:
        """The images that have the same contrast as another."""
        counts = Counter(image.contrast for image in self.images)
        return [image for image in self.images if counts[image.contrast] > 1]

    @property
    def words(self) -> NameWords:
        """The words of the name with the most words for the patient and visit."""
        return max((image.words for image in self.images), key=lambda words: len(words.key))

    @property
    def name(self) -> str:
        """What the names have in common, as it was written."""
        first, *others = self.images
        if first.contrast is None:
            return first.name
        common = {word.casefold() for _, word in first.words.spelt}
        for image in others:
            common &= {word.casefold() for _, word in image.words.spelt}
        # These words are part of the contrast, as in t1_gd.
        common -= {word for word in common if contrast_from_name(f"t1 {word}") == "t1ce"} & (
            first.words.technique if first.contrast == "t1ce" else set()
        )
        kept = (gap + word for gap, word in first.words.spelt if word.casefold() in common)
        return "".join(kept).strip("_-. ")


def group(images: Sequence[NamedImage[T]], *, shared: bool = False) -> list[ImageGroup[T]]:
    """Sort one folder's images by patient and visit.

    In a folder that is `shared` by patients, only names that start alike go together. In any
    other, all do unless they are `apart` or repeat a contrast.
    """
    named = [image for image in images if image.contrast]
    # Among many pictures, one may well have "t1" in its name.
    shared = shared or (all(image.picture for image in named) and 2 * len(named) <= len(images))
    groups = list(_groups(named, 0, shared)) if named else []
    by_words = {each.words.key: each for each in reversed(groups)}
    sole = None if shared else groups[0] if len(groups) == 1 else by_words.get(())
    unnamed = [image for image in images if not image.contrast]
    originals = {each.words.key: each for each in unnamed if not is_processed_name(each.name)}
    alone = {image: ImageGroup([image]) for image in unnamed}
    for image in unnamed:
        words = image.words
        starts = (words.patient[:count] + words.visit for count in range(len(words.patient), 0, -1))
        owner = None if image.picture else next(filter(None, map(by_words.get, starts)), None)
        if not owner and sole and not numbered_apart(words, sole.words):
            owner = sole
        if not owner and not image.picture and is_other_image(image.name):
            owner = by_words.get(())
        original = originals.get(words.key) if is_processed_name(image.name) else None
        if owner:
            owner.spare.append((image, "it is not named as a FLAIR, T2, T1 or PD"))
        elif original and original in alone:
            alone[original].spare.append((image, _copy_of(original)))
        else:
            continue
        del alone[image]
    return [*groups, *alone.values()]


def _groups(images: list[NamedImage[T]], level: int, shared: bool) -> Iterator[ImageGroup[T]]:
    last = level == len(_GROUP_KEYS)
    if (last or not shared) and (one := _single_group(images)):
        yield one
    elif last and len({image.contrast for image in images}) == 1:
        yield from (ImageGroup([image]) for image in images)
    elif last:
        yield ImageGroup(images)
    else:
        parts = defaultdict(list)
        for image in images:
            parts[_GROUP_KEYS[level](image.words)].append(image)
        for part in parts.values():
            yield from _groups(part, level + 1, shared and not (level and part[0].words.lead))


def _single_group(images: list[NamedImage[T]]) -> ImageGroup[T] | None:
    if len(images) > _MOST_FILES:
        return None
    chosen: dict[str | None, NamedImage[T]] = {}
    spare = []
    for image in sorted(images, key=_preference):
        first = chosen.setdefault(image.contrast, image)
        if first is not image:
            if not _is_copy(image, first):
                return None
            spare.append((image, _copy_of(first)))
    taken = [image for image in images if chosen[image.contrast] is image]
    # A series' number belongs to one image, so a number that two share is a patient's.
    numbers = Counter(image.words.patient for image in taken if _is_number(image.words.patient))
    if len(numbers) > 1 and max(numbers.values()) > 1:
        return None
    if any(apart(one.words, other.words) for one, other in combinations(taken, 2)):
        return None
    return ImageGroup(taken, spare)


def _preference(image: NamedImage[T]) -> tuple[bool, bool, int]:
    """A sorting key that puts first the likeliest image of a contrast."""
    return is_processed_name(image.name), not _is_native(image), len(image.words.technique)


def _is_native(image: NamedImage[T]) -> bool:
    return image.contrast == "t1" and says_no_agent(image.name)


def _is_copy(image: NamedImage[T], original: NamedImage[T]) -> bool:
    ours, theirs = image.words, original.words
    if is_processed_name(image.name) and not is_processed_name(original.name):
        return set(ours.key) <= set(theirs.key) and ours.visit == theirs.visit
    plainer = ours.technique > theirs.technique or _is_native(original) > _is_native(image)
    return not image.picture and ours.key == theirs.key and plainer


def _copy_of(original: NamedImage[T]) -> str:
    return f"{original.name} was taken instead"


def _is_number(words: Sequence[str]) -> bool:
    return len(words) == 1 and words[0].isdigit()


def _identifying_words(side: tuple[str, ...]) -> tuple[str, ...]:
    """The words before or after the contrast, without a series number, ``pre`` or ``post``."""
    side = tuple(word for word in side if word not in ("pre", "post"))
    return side[1:] if side and side[0].isdigit() else side


def _are_patients(numbers: Sequence[str], *, bare: bool, named: bool) -> bool:
    """Whether two different numbers are those of patients, and not of one patient's series.

    They are `bare` with no word on the technique, and `named` if a patient's name came before.
    """
    if any(len(number) > 2 and number.startswith("0") for number in numbers):
        return bare
    if named:
        return False
    # Philips numbers its series 101, 201 and so on.
    series = all(len(number) < 3 or number.endswith("01") for number in numbers)
    return any(len(number) > _SERIES_DIGITS for number in numbers) or (bare and not series)


def numbered_apart(one: NameWords, other: NameWords) -> bool:
    """Whether two names differ in their visit or only in a number, as ``P1`` and ``P2``."""
    visits = {one.visit, other.visit}
    later = any(re.match("follow|fu|post|after", word) for visit in visits for word in visit)
    if len(visits) > 1 and (later or () not in visits):
        return True
    bare = not (one.technique or other.technique)
    for ours, theirs, after in ((one.lead, other.lead, False), (one.tail, other.tail, True)):
        numbers = ours[:1], theirs[:1]
        differ = all(map(_is_number, numbers)) and ours[0] != theirs[0]
        if differ and _are_patients(
            [ours[0], theirs[0]], bare=bare, named=after and bool(one.lead)
        ):
            return True
        texts = {" ".join(_identifying_words(side)) for side in (ours, theirs)}
        # A protocol's name often ends in a number.
        identifies = not after or len(ours) == 1 or bare
        if identifies and len(texts) > len({re.sub(r"\d+", "0", text) for text in texts}):
            return True
    return False


def apart(one: NameWords, other: NameWords) -> bool:
    """Whether two names are those of different patients or visits."""
    if numbered_apart(one, other):
        return True
    ours, theirs = (set(_identifying_words(words.lead)) for words in (one, other))
    # Words after the contrast may be a protocol's, so they count only if there are no others.
    if not (ours or theirs or one.technique or other.technique):
        ours, theirs = (set(_identifying_words(words.tail)) for words in (one, other))
    return not (ours <= theirs or theirs <= ours)


def contrast_folders(siblings: Mapping[Path, Sequence[str]]) -> dict[Path, str]:
    """The folders that only sort their parent's images by contrast, as ``FLAIR/0.nii``.

    `siblings` has the names of the images in each folder. ``T1`` and ``T2`` are visits if there
    is a ``T3``, or if one of them holds another contrast.
    """
    found = {}
    for folder, names in siblings.items():
        contrast = contrast_from_name(folder.name)
        if not contrast or not names or _identifying_words(words_in(folder.name).key):
            continue
        plain = [without_visit(folder, name) for name in names] if len(names) > 1 else names
        own = {contrast_from_name(name) for name in plain} - {None}
        if own <= {contrast} or (own == {"t1"} and contrast == "t1ce"):
            found[folder] = contrast
    timed = [each for each in siblings if re.fullmatch(r"(?i)t\d+", each.name) and siblings[each]]
    if all(folder in found for folder in timed):
        return found
    return {folder: each for folder, each in found.items() if not is_visit_folder(folder.name)}


def name_within(folder: Path, name: str, *, alone: bool) -> str:
    """How an image in one of the `contrast_folders` would be named beside that folder."""
    if contrast_from_name(name):
        return name
    # The name of a folder's only file is ignored, unless it is a numbered patient's.
    if alone and not re.fullmatch(r"[^\W\d_]+[\W_]?\d+", name):
        return folder.name
    return f"{name}_{folder.name}"


def without_visit(folder: Path, name: str) -> str:
    """A name in a visit's folder ``T1``, without a repeat of that, as in ``anna_T1_flair``."""
    if not re.fullmatch(r"(?i)t\d+", folder.name):
        return name
    rest = re.sub(rf"(?i)(?<![^\W_]){folder.name}[\W_]+", "", name, count=1)
    # A "T1 MPRAGE" is still a T1 without it, and a "T1 post" is nothing.
    return rest if contrast_from_name(rest) else name


def study_uid(path: Path) -> str:
    """A DICOM file's study UID, or an empty string if it cannot be read."""
    return dicom_fields(path, ["StudyInstanceUID"]).get("StudyInstanceUID", "")
