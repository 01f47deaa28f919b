"""Which copies of which cases each model is fitted to, and the size of its networks."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
from joblib import Parallel, delayed

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.learning.fitting import Hyperparameters
from napari_brainseg.core.learning.normalising import by_role
from training import disease, examples
from training.cases import (
    FOLDS,
    GENERATED,
    OTHER,
    PLAQUE,
    Case,
    Source,
    case_of,
    folds_of,
    generated,
    tumour_in_template,
)
from training.stages import Example, store

SLICES = 5  # of each copy


@dataclass(frozen=True)
class Original:
    """A case that is stored at `path`, with its landmarks and its tumour as a donor."""

    path: Path
    set: str
    fold: int
    contrasts: tuple[str, ...]
    has_tumour: bool


@dataclass(frozen=True)
class Plan:
    """`copies` is how many are made of each case of a set, and `rows` how many each gives."""

    kind: str
    ndim: int
    copies: dict[str, int]
    rows: int
    hyperparameters: dict[str, Hyperparameters]


# With whole-scan features, a network overfits its few patients. All values were set by hand.
_LOCAL = r"(?!.*(most|volume|symmetry)$).*"
_NO_SCANNER = rf"(?!thickness|breadth){_LOCAL}"
_GROWN = r"grown .*|region 0 (0|4|enclosed)|flair (0|2|relative|lesion)|white|csf"
_SHAPE_AND_PLACE = r"size|.*odds 0|region 0 (0|4)|white 5|csf 5|depth|aside"
_CLEAR = ("normal", "ageing", "lesions", "change", "skull", "tissue", "structures")

_CONFIDENCE = {name: Hyperparameters((), 3e5, 3e-3, 64) for name in ("dice", "absence")}
_TUMOUR = {
    "appearance": Hyperparameters((48, 24), 5e6, 1.5e-4),
    "context": Hyperparameters((64, 32), 5e6, 6e-4, features=_LOCAL),
    "context flair": Hyperparameters((24,), 1e6, 1e-3, features=_GROWN),
    "pieces": Hyperparameters((24,), 6e5, 4e-3, 128, features=r"(?!thickness).*"),
    "outline": Hyperparameters((48, 24), 3e6, 3e-4),
    **_CONFIDENCE,
}
_LESIONS = {
    "appearance": Hyperparameters((32, 16), 1.5e6, 5e-4, features=_NO_SCANNER),
    "context": Hyperparameters((32, 16), 1.5e6, 1e-3, features=_NO_SCANNER),
    "pieces": Hyperparameters((), 1e5, 3e-3, 128, features=_SHAPE_AND_PLACE),
    "outline": Hyperparameters((32, 16), 1.5e6, 5e-4),
    **_CONFIDENCE,
}
_TUMOUR_IN_SLICE = _TUMOUR | {
    "appearance": Hyperparameters((48, 24), 3e6, 3e-4, features=_NO_SCANNER),
    "context": Hyperparameters((64, 32), 3e6, 8e-4, features=_NO_SCANNER),
    "outline": Hyperparameters((32, 16), 1.5e6, 5e-4),
}
PLANS = [
    Plan(
        "tumour",
        3,
        {"glioma": 7, "africa": 7, "head": 8, "generated": 2} | dict.fromkeys(_CLEAR, 5),
        1200,
        _TUMOUR,
    ),
    Plan(
        "lesions",
        3,
        {"lesions": 10, "head": 1, "glioma": 1, "ageing": 1, "generated": 2},
        2400,
        _LESIONS,
    ),
    Plan(
        "tumour",
        2,
        {"glioma": 2, "africa": 2, "head": 3, "slice": 1, "generated": 2}
        | dict.fromkeys(_CLEAR, 2),
        240,
        _TUMOUR_IN_SLICE,
    ),
    Plan("lesions", 2, {"lesions": 6, "head": 1, "ageing": 1, "generated": 1}, 600, _LESIONS),
]


def _keep(case: Case, path: Path) -> tuple[tuple[str, ...], np.ndarray | None]:
    is_volume = case.truth.ndim == 3
    has_tumour = is_volume and case.tumour.any()
    marks = disease.landmarks_of(case) if is_volume else None
    joblib.dump((case, marks, disease.donor_of(case) if has_tumour else None), path)
    return tuple(case.images), tumour_in_template(case) if has_tumour else None


def _read(source: Source, path: Path) -> tuple[tuple[str, ...], np.ndarray | None]:
    return _keep(case_of(*source.read()), path)


def _generate(number: int, path: Path) -> tuple[tuple[str, ...], np.ndarray | None]:
    return _keep(case_of(*generated(number)), path)


def originals_of(sources: list[Source], work: Path) -> tuple[list[Original], dict[Source, int]]:
    """Read and store each case once, and deal the patients out to the folds."""
    paths = [work / source.key for source in sources]
    paths += [work / f"generated-{number}" for number in range(GENERATED)]
    jobs = [delayed(_read)(source, path) for source, path in zip(sources, paths, strict=False)]
    jobs += [delayed(_generate)(*each) for each in enumerate(paths[len(sources) :])]
    kept = Parallel()(jobs)
    tumours = {s: each[1] for s, each in zip(sources, kept, strict=False) if each[1] is not None}
    folds = folds_of(sources, tumours)
    places = [(source.set, folds[source]) for source in sources]
    places += [("generated", number % FOLDS) for number in range(GENERATED)]
    originals = [
        Original(path, *place, contrasts, tumour is not None)
        for path, place, (contrasts, tumour) in zip(paths, places, kept, strict=True)
    ]
    return originals, folds


def _copies(plan: Plan, host: Original, donors: list[Original], share: float) -> list[Example]:
    case, marks, _ = joblib.load(host.path, mmap_mode="r")
    labelled = host.set in ("lesions", "ageing", "generated")
    if not labelled and marks is not None and (plan.kind == "lesions" or not host.has_tumour):
        case = examples.with_bright_spots_as(
            PLAQUE if plan.kind == "tumour" else OTHER, case, marks
        )
    grafts = [joblib.load(donor.path, mmap_mode="r")[2] for donor in donors]
    # Heads without a tumour are scarce in T2 and PD.
    count = plan.copies[host.set] * (3 if host.contrasts in (("t2",), ("pd",)) else 1)
    made = []
    for number in range(max(1, round(share * count))):
        name = f"{host.path.name}-{plan.kind}-{plan.ndim}d-{number}"
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        grafted = number > 0 and rng.random() < (0.4 if host.has_tumour else 0.5)
        if plan.kind == "lesions":
            grafted = not labelled
        # The first copy is the case as it is.
        copy, is_varied = case, marks is not None and (number > 0 or grafted)
        if is_varied and plan.kind == "lesions":
            copy = examples.with_plaques(case, marks, rng, labelled=labelled)
        elif is_varied:
            copy = examples.with_tumours(case, marks, grafts, rng, grafts=grafted)
        if plan.ndim == 2:
            copies = list(
                examples.slices_of(copy, plan.kind, SLICES * (1 + (len(copy.images) > 2)), rng)
            )
        else:
            copies = [examples.as_volume(copy, rng) if is_varied else copy]
        for part, copy in enumerate(copies):
            # The outline needs fewer copies than the search, but all those with small grafts.
            fine = (number + part) % 3 == 0 or plan.kind == "lesions"
            fine |= plan.ndim == 3 and grafted and host.has_tumour and "t1ce" in copy.images
            path, images = host.path.with_name(f"{name}-{part}"), by_role(copy.images)
            with suppress(InputError):
                store(path, replace(copy, images=images), fine=fine)
                sets = examples.contrast_sets(tuple(images), rng)
                made.append(
                    Example(path, host.set, host.fold, tuple(sets), grafted and is_varied, fine)
                )
    return made


def _donors(host: Original, originals: list[Original]) -> Iterator[Original]:
    """Those of the host's fold. The site that is left out in one fit gives only to itself."""
    for donor in originals:
        if (
            donor.has_tumour
            and donor.fold == host.fold
            and donor.set in ("glioma", "head", host.set)
        ):
            yield donor


def examples_of(plan: Plan, originals: list[Original], share: float = 1) -> list[Example]:
    """Make and store a `share` of the plan's copies."""
    made = Parallel()(
        delayed(_copies)(plan, host, list(_donors(host, originals)), share)
        for host in originals
        if host.set in plan.copies
    )
    return [example for some in made for example in some]
