"""A taught model, and its file: a ZIP of ``model.json`` and the networks as plain arrays.

Users keep these files, so every later release must read every earlier `VERSION`.
"""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from io import BytesIO
from itertools import chain, pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_brainseg.core.detect.shipped import file_name
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS, Head, Kind
from napari_brainseg.core.learning.known_features import FEATURES_VERSION, unknown_features
from napari_brainseg.core.learning.networks import Network, Networks, read_model, write_model
from napari_brainseg.core.teach.built_in import DETECTORS
from napari_brainseg.core.teach.decision import Decision
from napari_brainseg.core.teach.prior import SpatialPrior

FORMAT, VERSION = "napari-brainseg model", 2
LARGEST_FILE, MOST_LABELS = 2**23, 50
_FARTHEST_MM = 150
_ABOUT, _NETWORKS = "model.json", "networks.npz"
_DETECTOR_NETWORKS = ("appearance", "context", "pieces", "outline", "dice", "absence")
_REMEDY = "Give a file that teach saved, or copy it again."

# Enough that a new image passes for one of a thousand known ones only once in a billion times.
_FINGERPRINT_BYTES = 5

Share = Annotated[float, Field(ge=0, le=1)]
Value = Annotated[int, Field(ge=1, lt=2**31)]
Blob = Annotated[list[float], Field(min_length=13, max_length=13)]


def fingerprints_of(head: Head) -> set[str]:
    """A short hash of each image, which its name, format, axis order and scale do not change.

    Nothing can be read back from one. It only matches the same image.
    """
    samples = (image[(slice(None, None, 3),) * image.ndim] for image in head.images.values())
    rises = (np.packbits(np.diff(sample.ravel()) > 0).tobytes() for sample in samples)
    return {hashlib.sha256(each).digest()[:_FINGERPRINT_BYTES].hex() for each in rises}


class _Checked(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Score(_Checked):
    """One region's Dice over the `patients` that it was tested on, as far as it is known."""

    region: str
    dice: Share | None
    worst_dice: Share | None
    built_in_dice: Share | None
    patients: int


class Calibration(_Checked):
    """The line from a result's expected Dice to its confidence, and that of an empty result."""

    intercept: float
    slope: float
    absence: Share


class Metadata(_Checked):
    """All of a model but its networks. `Decision` and `SpatialPrior` explain their own fields.

    `unedited` counts the cases that were kept out of a score, because their labels were this
    package's own. `fingerprints` are of the images that were taught. Version 1 has neither.
    """

    format: str = FORMAT
    version: int = Field(default=VERSION, ge=1)
    features: int = FEATURES_VERSION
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
    confidence: Calibration
    blobs: dict[int, Annotated[list[Blob], Field(min_length=1)]]
    unedited: int = 0
    fingerprints: list[str] = []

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
class TaughtModel:
    """A model's `networks` are ``gate``, which selects candidates, and ``voxels``, which labels.

    `detectors` holds the networks of the pipeline that it starts from, and `content` is its file.
    """

    meta: Metadata
    networks: Networks
    detectors: Mapping[str, Networks]
    content: bytes

    @classmethod
    def of(
        cls, meta: Metadata, networks: Networks, detectors: Mapping[str, Networks]
    ) -> "TaughtModel":
        """The file holds no date, so that the same cases give the same hash."""
        file = BytesIO()
        members = {file_name(kind, meta.ndim): each for kind, each in detectors.items()}
        with zipfile.ZipFile(file, "w") as archive:
            text = meta.model_dump_json(indent=1)
            archive.writestr(zipfile.ZipInfo(_ABOUT), text, zipfile.ZIP_DEFLATED)
            for name, each in {_NETWORKS: networks, **members}.items():
                write_model(each, arrays := BytesIO())
                archive.writestr(zipfile.ZipInfo(name), arrays.getvalue())
        return cls.from_bytes(file.getvalue(), "What was learned")

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file."""
        return hashlib.sha256(self.content).hexdigest()

    @cached_property
    def prior(self) -> SpatialPrior:
        blobs = self.meta.blobs
        return SpatialPrior({value: np.array(rows, np.float32) for value, rows in blobs.items()})

    @property
    def decision(self) -> Decision:
        meta = self.meta
        return Decision(tuple(sorted(meta.names)), meta.matched, meta.weight, meta.cut)

    @classmethod
    def from_bytes(cls, content: bytes, shown: str) -> "TaughtModel":
        """Read and check a file. `shown` is what errors call it."""
        try:
            with zipfile.ZipFile(BytesIO(content)) as archive:
                stated = json.loads(_member(archive, _ABOUT))
                if stated["format"] != FORMAT:
                    raise ValueError(stated["format"])
                if (version := stated["version"]) > VERSION:
                    raise InputError(
                        f"{shown} is a model of version {version}, and this napari-brainseg reads "
                        f"version {VERSION}. Upgrade napari-brainseg."
                    )
                meta = Metadata.model_validate({"features": 1} | stated)
                networks = read_model(BytesIO(_member(archive, _NETWORKS)))
                detectors = {
                    str(kind): _detector(archive, meta, kind) for kind in DETECTORS[meta.pipeline]
                }
            model = cls(meta, networks, detectors, content)
            model._check_shapes()
        except InputError:
            raise
        except _FAULTS as error:
            raise InputError(f"{shown} is not a taught model, or is damaged. {_REMEDY}") from error
        model._check_features(shown)
        return model

    def _check_shapes(self) -> None:
        labels = len(self.meta.names)
        _check_network(self.networks["gate"], 1)
        _check_network(self.networks["voxels"], labels + (labels > 1))
        for detector in self.detectors.values():
            for name in {*_DETECTOR_NETWORKS, *detector}:
                _check_network(detector[name], len(detector[name].layers[-1]))

    def _check_features(self, shown: str) -> None:
        """A network takes an absent feature for 0, which is right only for an absent contrast."""
        unknown: set[str] = set()
        for network in self.networks.values():
            unknown |= unknown_features(network.names, self.meta.contrasts, taught=True)
        for network in chain(*(each.values() for each in self.detectors.values())):
            unknown |= unknown_features(network.names, CONTRASTS, taught=False)
        if unknown or self.meta.features > FEATURES_VERSION:
            which = f"such as {min(unknown)!r}" if unknown else f"of version {self.meta.features}"
            raise InputError(
                f"{shown} needs features that this napari-brainseg lacks, {which}. "
                "Upgrade napari-brainseg, or teach the model again."
            )


def _detector(archive: zipfile.ZipFile, meta: Metadata, kind: str) -> Networks:
    """Version 1 carried no detector, so the package keeps those that it was taught with."""
    name = file_name(kind, meta.ndim)
    kept = files(__package__) / "format_1" / name
    return read_model(BytesIO(kept.read_bytes() if meta.version == 1 else _member(archive, name)))


def _check_network(network: Network, outputs: int) -> None:
    arrays = network.typical, *network.layers
    sizes = [len(network.names), *(len(layer) for layer in network.layers)]
    shapes = [(sizes[0],), *((after, before + 1) for before, after in pairwise(sizes))]
    fit = [each.shape for each in arrays] == shapes and sizes[-1] == outputs
    named = all(isinstance(name, str) for name in network.names)
    if not (fit and named and all(x.dtype.kind == "f" and np.isfinite(x).all() for x in arrays)):
        raise ValueError("A network's arrays do not fit together.")


# What a ZIP, JSON or array file raises when some of its bytes are wrong.
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError),
)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as file:
        return file.read(LARGEST_FILE)
