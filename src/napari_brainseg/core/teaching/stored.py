"""A taught model, and its file: a ZIP of ``model.json`` and the networks as plain arrays.

Users keep these files, so every later release must read every earlier `VERSION`.
"""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import chain, pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_brainseg.core.detect.scorer import Model, read_model, write_model
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS, Kind
from napari_brainseg.core.teaching.prior import Prior
from napari_brainseg.core.teaching.rule import Decision

FORMAT, VERSION = "napari-brainseg model", 1
LARGEST_FILE, MOST_LABELS = 2**23, 50
_FARTHEST_MM = 150
_ABOUT, _NETWORKS = "model.json", "networks.npz"
_REMEDY = "Give a file that teach saved, or copy it again."

Share = Annotated[float, Field(ge=0, le=1)]
Value = Annotated[int, Field(ge=1, lt=2**31)]
Blob = Annotated[list[float], Field(min_length=13, max_length=13)]


class _Checked(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Score(_Checked):
    """One region's Dice over the `patients` that it was tested on, as far as it is known."""

    region: str
    dice: Share | None
    worst_dice: Share | None
    built_in_dice: Share | None
    patients: int


class Confidence(_Checked):
    """The line from a result's expected Dice to its confidence, and that of an empty result."""

    intercept: float
    slope: float
    absence: Share


class About(_Checked):
    """All of a model but its networks. `Decision` and `Prior` explain their own fields."""

    format: str = FORMAT
    version: int = VERSION
    software: str
    ndim: int = Field(ge=2, le=3)
    contrasts: tuple[str, ...] = Field(min_length=1)
    kind: Kind
    names: dict[Value, str] = Field(min_length=1, max_length=MOST_LABELS)
    cases: int
    patients: int
    pipeline: Annotated[str, Field(pattern="^(tumour|lesions|tissue)$")] | None
    matched: dict[int, int]
    weight: Share
    cut: Share
    scores: list[Score] = Field(min_length=1)
    confidence: Confidence
    blobs: dict[int, Annotated[list[Blob], Field(min_length=1)]]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        known = set(self.contrasts) <= set(CONTRASTS)
        if not known or {*self.matched.values(), *self.blobs} - self.names.keys():
            raise ValueError("It names a contrast or a label that does not exist.")
        for volume, *place in chain(*self.blobs.values()):
            if self.ndim == 2 or volume < 0 or max(map(abs, place)) > _FARTHEST_MM:
                raise ValueError("A blob lies outside the template.")
        return self


@dataclass(frozen=True, eq=False)
class Taught:
    """A model's `networks` are ``gate``, which shortlists, and ``voxels``, which labels.

    `content` is its file.
    """

    about: About
    networks: Model
    content: bytes

    @classmethod
    def of(cls, about: About, networks: Model) -> "Taught":
        """The file holds no date, so that the same lessons give the same hash."""
        arrays, file = BytesIO(), BytesIO()
        write_model(networks, arrays)
        with zipfile.ZipFile(file, "w") as archive:
            text = about.model_dump_json(indent=1)
            archive.writestr(zipfile.ZipInfo(_ABOUT), text, zipfile.ZIP_DEFLATED)
            archive.writestr(zipfile.ZipInfo(_NETWORKS), arrays.getvalue())
        return cls.from_bytes(file.getvalue(), "What was learned")

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file."""
        return hashlib.sha256(self.content).hexdigest()

    @cached_property
    def prior(self) -> Prior:
        blobs = self.about.blobs
        return Prior({value: np.array(rows, np.float32) for value, rows in blobs.items()})

    @property
    def decision(self) -> Decision:
        about = self.about
        return Decision(tuple(sorted(about.names)), about.matched, about.weight, about.cut)

    @classmethod
    def from_bytes(cls, content: bytes, shown: str) -> "Taught":
        """Read and check a file. `shown` is what errors call it."""
        try:
            with zipfile.ZipFile(BytesIO(content)) as archive:
                stated = json.loads(_member(archive, _ABOUT))
                if stated["format"] != FORMAT:
                    raise ValueError(stated["format"])
                if (version := stated["version"]) <= VERSION:
                    networks = read_model(BytesIO(_member(archive, _NETWORKS)))
                    return cls(About.model_validate(stated), networks, content)._sound()
        except _FAULTS as error:
            raise InputError(f"{shown} is no taught model, or is damaged. {_REMEDY}") from error
        raise InputError(
            f"{shown} is a model of version {version}, and this napari-brainseg reads version "
            f"{VERSION}. Upgrade napari-brainseg."
        )

    def _sound(self) -> "Taught":
        labels = len(self.about.names)
        for name, outputs in (("gate", 1), ("voxels", labels + (labels > 1))):
            network = self.networks[name]
            arrays = network.typical, *network.layers
            sizes = [len(network.names), *(len(layer) for layer in network.layers)]
            shapes = [(sizes[0],), *((after, before + 1) for before, after in pairwise(sizes))]
            fit = [each.shape for each in arrays] == shapes and sizes[-1] == outputs
            if not fit or not all(x.dtype.kind == "f" and np.isfinite(x).all() for x in arrays):
                raise ValueError(name)
        return self


# What a ZIP, JSON or array file raises when some of its bytes are wrong.
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError),
)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as file:
        return file.read(LARGEST_FILE)
