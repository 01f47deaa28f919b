"""The record of what `follow` wrote into a folder."""

import csv
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from napari_brainseg.cohort.cases import FOLLOWED
from napari_brainseg.cohort.manifest import VersionedFile


@dataclass
class FollowRecord(VersionedFile):
    """What `follow` wrote into a cohort's folder or a subject's.

    Attributes
    ----------
    source : str
        For a cohort, its folder or sheet. For a subject, the digest of all that its files are made
        from, which is empty until they are complete.
    files : dict of str to str
        The digests of the folder's `Manifest`.
    """

    file: ClassVar[str] = FOLLOWED

    source: str = ""
    files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path) -> "FollowRecord":
        """A folder's record. Without one, its table names the files, and all count as edited."""
        if record := cls.load(folder, damaged_ok=True):
            return record
        with suppress(OSError, ValueError, LookupError, csv.Error):
            rows = csv.DictReader((folder / "change.csv").read_text("utf-8-sig").splitlines())
            visits = {int(row["visit"]) for row in rows if row["lesion"] == "all"}
            return cls(files={f"visit-{visit}.nii.gz": "" for visit in visits})
        return cls()
