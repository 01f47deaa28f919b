"""What a batch's folder keeps in the template's space: each case's labels, and maps' pictures."""

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from napari_brainseg.cohort.batch.outcomes import Outcome
from napari_brainseg.cohort.batch.records import LABELS, Index, LabellingRun
from napari_brainseg.cohort.cases import MAPS
from napari_brainseg.cohort.digests import digest_of, digest_of_file, resume_key
from napari_brainseg.cohort.manifest import Manifest, VersionedFile

# A search for cases takes no file of this name for a truth.
MOVED_LABELS = "in_icbm152.nii.gz"


@dataclass
class Placement(VersionedFile):
    """How a case's labels were put in the template.

    Attributes
    ----------
    key : str
        The `placement_key` that they were made for.
    doubts : list of str
        Those of the registration.
    files : dict of str to str
        The digests of its `Manifest`.
    """

    file: ClassVar[str] = "icbm152.json"

    key: str = ""
    doubts: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def current(cls, folder: Path, run: LabellingRun) -> "Placement | None":
        """A case's placement, if it is of the labels as they are now."""
        stored = cls.load(folder, damaged_ok=True)
        if stored is None or stored.key != placement_key(folder, run):
            return None
        return stored if Manifest(folder, stored.files).is_unedited(MOVED_LABELS) else None


def placement_key(folder: Path, run: LabellingRun) -> str:
    """The digest of all that a case's labels in the template are made from."""
    return resume_key([digest_of_file(folder / LABELS), run.inputs, run.settings])


@dataclass
class MapPicture:
    """A map for the report. `png` is in Base64."""

    title: str
    summary: list[str]
    png: str


@dataclass
class MapPictures(VersionedFile):
    """The maps that were made of a cohort while it had this `cohort_key`."""

    file: ClassVar[str] = MAPS

    key: str
    pictures: list[MapPicture]

    @classmethod
    def for_report(
        cls, index: Index, outcomes: Sequence[Outcome], output: Path
    ) -> list[tuple[MapPicture, bytes]] | None:
        """Each picture with its PNG, or None if the cohort has changed since they were made."""
        if (stored := cls.load(output, damaged_ok=True)) is None:
            return []
        if stored.key != cohort_key(index, outcomes, output):
            return None
        return [(each, b64decode(each.png)) for each in stored.pictures]


def cohort_key(index: Index, outcomes: Sequence[Outcome], output: Path) -> str:
    """The digest of the cases, their labels, whether they may be used, and the sheet."""
    each = [
        digest_of(
            [
                [entry.name, entry.subject, entry.visit, entry.columns, unusable(outcome)],
                digest_of_file(output / entry.folder / LABELS),
            ]
        )
        for entry, outcome in zip(index.entries, outcomes, strict=True)
    ]
    return digest_of(each)


def unusable(outcome: Outcome) -> str:
    """Why a case's labels are kept out of a map, if they are."""
    if outcome.review == "rejected":
        return "Its labels were rejected in review."
    if outcome.draft:
        return "Its labels were left in progress. Accept them in a review."
    return "" if outcome.summary else outcome.cause or "It has no labels yet."
